"""Any timm model as a backbone, by its registered name or from the Hugging Face hub."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers.patch_embed import PatchEmbed
from timm.models import Beit, DenseNet, Eva, ResNet, VisionTransformer, load_model_config_from_hf
from torch import Tensor, nn

from rcl.base.errors import UserError, first_line, guess, is_out_of_memory
from rcl.models.backbones.base import Backbone, ForeignBackbone, brief, measured, misfit
from rcl.models.backbones.interpolation import deterministic_interpolation
from rcl.models.backbones.layers import (
    Description,
    inner_blocks,
    map_summary,
    outputs_of,
    token_description,
)

HUB_PREFIX = "hf-hub:"
CONFIG_KEYS = ("mean", "std", "input_size", "fixed_input_size")
Blueprint = dict[str, Any]  # the architecture, its arguments, and CONFIG_KEYS
DISTILLED_DENSE_LAYER = 12  # of the third block, as in RCLP


def default_config(name: str) -> Any:
    """timm's facts about a registered model, such as its normalisation."""
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):
        from_hub = f"For a timm model on the hub, give {HUB_PREFIX}{name}. " * ("/" in name)
        raise UserError(
            f"backbone.model={name} is not a timm model. {guess(architecture, timm.list_models())}"
            f"{from_hub}timm.list_models(pretrained=True) lists the names."
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tags = ", ".join(timm.list_pretrained(f"{architecture}.*")) or architecture
        raise UserError(
            f"backbone.model={name} has an unknown tag. Choose from: {tags}."
        ) from error


@cache
def blueprint_of(name: str) -> Blueprint:
    if name.startswith(HUB_PREFIX):
        config, architecture, arguments = hub_config(name)
    else:
        config, architecture, arguments = vars(default_config(name)), name, {}
    config = vars(timm.models.PretrainedCfg()) | config
    facts = {key: config[key] for key in CONFIG_KEYS}
    return {"architecture": architecture, "arguments": arguments, **facts}


def hub_config(name: str) -> Any:
    try:
        return load_model_config_from_hf(name.removeprefix(HUB_PREFIX))
    except KeyError as error:
        raise UserError(
            f"backbone.model={name} is not in timm's format. For the transformers format, use "
            f"backbone=transformers backbone.model={name.removeprefix(HUB_PREFIX)}."
        ) from error
    except Exception as error:  # the hub's client and its HTTP library each have their own
        raise UserError(
            f"Cannot get backbone.model={name}: {first_line(error)[:200]}.\n"
            "Check the name and the network. A gated model needs `hf auth login` first."
        ) from error


def without_sources(blueprint: Blueprint) -> tuple[str, dict[str, Any]]:
    """A blueprint may be a stranger's, so it names no file or address to load."""
    default_config(blueprint["architecture"])
    loading = inspect.signature(timm.create_model).parameters
    arguments = {key: value for key, value in blueprint["arguments"].items() if key not in loading}
    return blueprint["architecture"], arguments


class TimmBackbone(ForeignBackbone):
    """A timm model, in stages."""


class DenseLayers(nn.ModuleList):
    """A run of a dense block's layers, which passes on all maps so far."""

    def forward(self, maps: Tensor) -> Tensor:
        parts = [maps]
        for layer in self:
            parts.append(layer(parts))
        return torch.cat(parts, 1)


class Trunk(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, maps: Tensor) -> Tensor:
        with deterministic_interpolation(maps.device):
            return self.model.forward_features(maps)


class WholeModel(TimmBackbone):
    """A model whose stages are not known here. Its last feature map is the one to distil."""

    def __init__(self, model: Any) -> None:
        super().__init__([Trunk(model)], nn.Identity(), middle_depth=1, features=0)

    def pooled(self, maps: Tensor) -> Tensor:
        trunk: Any = self.stages[0]
        return trunk.model.forward_head(maps, pre_logits=True).flatten(1)

    def describe(self, maps: Tensor) -> Description:
        model: Any = self.stages[0].model
        if isinstance(model, VisionTransformer | Eva | Beit):
            return self._token_description(model, maps)
        listed = getattr(model, "feature_info", None)
        modules = dict(model.named_modules())
        taps = listed[-3:-1] if isinstance(listed, list) else []
        taps = [tap for tap in taps if tap["module"] in modules]
        with outputs_of([modules[tap["module"]] for tap in taps]) as inner:
            pooled, last = self(maps)
        axes = [
            1 if out.dim() == 4 and out.shape[1] == tap["num_chs"] else -1
            for tap, out in zip(taps, inner, strict=False)
        ]
        summaries = [*map(map_summary, inner, axes), pooled]
        if last.dim() != 4 or not getattr(model, "pretrained_cfg", {}).get("pool_size"):
            return Description(summaries)
        if getattr(model, "output_fmt", "NCHW") == "NHWC":
            return Description(summaries, last, pool=lambda x: self.pooled(x[:, None, None]))
        patches = last.permute(0, 2, 3, 1)
        return Description(summaries, patches, pool=lambda x: self.pooled(x[:, :, None, None]))

    def _token_description(self, model: Any, maps: Tensor) -> Description:
        with outputs_of([model.blocks[i] for i in inner_blocks(len(model.blocks))]) as inner:
            pooled, last = self(maps)
        layers = [*map(model.norm, inner), last]
        return token_description(layers, model.num_prefix_tokens, pooled, self.pooled)


def patch_size(blueprint: Blueprint) -> int:
    """1 for a model that does not cut its images into patches."""
    architecture, arguments = without_sources(blueprint)
    with torch.device("meta"), suppress(NotImplementedError, RuntimeError):  # a few need real data
        for module in timm.create_model(architecture, **arguments).modules():
            if isinstance(module, PatchEmbed) and not module.dynamic_img_pad:
                return int(module.patch_size[0])
    return 1


def created(
    name: str, blueprint: Blueprint, *, pretrained: bool, file: str | None, side: int
) -> Any:
    architecture, options = without_sources(blueprint)
    options["num_classes"] = 0
    if blueprint["fixed_input_size"]:
        options["img_size"] = side
    if file:
        options["pretrained_cfg_overlay"] = {"file": str(Path(file).expanduser())}
        options["pretrained_cfg_overlay"]["custom_load"] = file.endswith(".npz")
    source = name if pretrained and not file else architecture
    return timm.create_model(source, pretrained=pretrained or bool(file), **options)


def timm_backbone(
    name: str,
    *,
    pretrained: bool,
    file: str | None,
    side: int | None,
    blueprint: Blueprint | None = None,
) -> Backbone:
    blueprint = blueprint or blueprint_of(name)
    own_side = blueprint["input_size"][-1]
    side = side or own_side
    create = partial(created, name, blueprint, pretrained=pretrained, file=file)
    try:
        backbone = in_stages(create(side=side))
    except Exception as error:  # the hub, the file formats and the models each have their own
        if is_out_of_memory(error):
            raise
        is_size = not (pretrained or file)
        if not is_size and side != own_side and not isinstance(error, OSError):
            with suppress(Exception):  # some models' weights fit their own size only
                is_size = bool(create(side=own_side))
        raise (
            misfit(name, side, error, own_side) if is_size else weights_refusal(name, file, error)
        ) from error
    return measured(backbone, name, len(blueprint["mean"]), side, own_side)


library_backbone = timm_backbone


def in_stages(model: Any) -> Backbone:
    def staged(groups: Iterable[Sequence[nn.Module]]) -> Backbone:
        stages = [nn.Sequential(*group) for group in groups]
        return TimmBackbone(stages, model.global_pool, middle_depth=3, features=0)

    if isinstance(model, ResNet):
        net: Any = model
        stem = [net.conv1, net.bn1, net.act1, net.maxpool]
        return staged([[*stem, net.layer1], [net.layer2], [net.layer3], [net.layer4]])
    if isinstance(model, DenseNet):
        *stem, block1, down1, block2, down2, block3, down3, block4, norm = model.features
        layers, cut = list(block3.children()), DISTILLED_DENSE_LAYER
        early, late = DenseLayers(layers[:cut]), DenseLayers(layers[cut:])
        return staged(
            [[*stem, block1], [down1, block2], [down2, early], [late, down3, block4, norm]]
        )
    return WholeModel(model)


def weights_refusal(name: str, file: str | None, error: Exception) -> UserError:
    cause = brief(error)
    if file:
        return UserError(
            f"Cannot load backbone.weights={file} into {name}: {cause}.\n"
            "Give a safetensors or PyTorch file of that model, or set backbone.model to its own."
        )
    page = name.removeprefix(HUB_PREFIX) if name.startswith(HUB_PREFIX) else f"timm/{name}"
    return UserError(
        f"Cannot get the pretrained weights of {name}: {cause}.\n"
        f"Download model.safetensors from https://huggingface.co/{page} and give it as "
        "backbone.weights=FILE, or train from scratch with backbone.pretrained=false."
    )
