"""Any timm model as a backbone."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers.patch_embed import PatchEmbed
from timm.models import DenseNet, ResNet
from torch import Tensor, nn

from rcl.base.errors import UserError, first_line, guess, is_out_of_memory
from rcl.models.staged import Backbone, ForeignBackbone

DISTILLED_DENSE_LAYER = 12  # of the third block, as in RCLP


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
        return self.model.forward_features(maps)


class WholeModel(TimmBackbone):
    """A model whose stages are not known here. Its last feature map is the one to distil."""

    def __init__(self, model: Any) -> None:
        super().__init__([Trunk(model)], nn.Identity(), middle_depth=1, features=0)

    def pooled(self, maps: Tensor) -> Tensor:
        trunk: Any = self.stages[0]
        return trunk.model.forward_head(maps, pre_logits=True).flatten(1)


def default_config(name: str) -> Any:
    """timm's facts about a model, such as its normalisation. Only its registered names pass."""
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):
        raise UserError(
            f"backbone.model={name} is not a timm model. {guess(architecture, timm.list_models())}"
            "timm.list_models(pretrained=True) lists the names."
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tags = ", ".join(timm.list_pretrained(f"{architecture}.*")) or architecture
        raise UserError(
            f"backbone.model={name} has an unknown tag. Choose from: {tags}."
        ) from error


@cache
def patch_size(name: str) -> int:
    """1 for a model that does not cut its images into patches."""
    with torch.device("meta"), suppress(NotImplementedError, RuntimeError):  # a few need real data
        for module in timm.create_model(name).modules():
            if isinstance(module, PatchEmbed) and not module.dynamic_img_pad:
                return int(module.patch_size[0])
    return 1


def created(name: str, *, pretrained: bool, file: str | None, side: int) -> Any:
    options: dict[str, Any] = {"img_size": side} if default_config(name).fixed_input_size else {}
    if file:
        options["pretrained_cfg_overlay"] = {"file": str(Path(file).expanduser())}
        options["pretrained_cfg_overlay"]["custom_load"] = file.endswith(".npz")
    return timm.create_model(name, pretrained=pretrained or bool(file), num_classes=0, **options)


def timm_backbone(name: str, *, pretrained: bool, file: str | None, side: int | None) -> Backbone:
    own_side = default_config(name).input_size[-1]
    side = side or own_side
    try:
        backbone = in_stages(created(name, pretrained=pretrained, file=file, side=side))
    except Exception as error:  # the hub, the file formats and the models each have their own
        if is_out_of_memory(error):
            raise
        is_size = not (pretrained or file)
        if not is_size and side != own_side and not isinstance(error, OSError):
            with suppress(Exception):  # some models' weights fit their own size only
                is_size = bool(created(name, pretrained=pretrained, file=file, side=own_side))
        raise (
            misfit(name, side, error) if is_size else weights_refusal(name, file, error)
        ) from error
    try:
        with torch.no_grad():
            backbone.features = backbone.eval()(torch.zeros(1, 3, side, side))[0].shape[1]
    except (RuntimeError, AssertionError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise misfit(name, side, error) from error
    return backbone.train()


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
    return UserError(
        f"Cannot get the pretrained weights of {name}: {cause}.\n"
        f"Download model.safetensors from https://huggingface.co/timm/{name} and give it as "
        "backbone.weights=FILE, or train from scratch with backbone.pretrained=false."
    )


def misfit(name: str, side: int, error: Exception) -> UserError:
    return UserError(
        f"backbone.model={name} cannot take images of {side} px: {brief(error)}.\n"
        f"Use backbone.input_size={default_config(name).input_size[-1]}, or another model."
    )


def brief(error: Exception) -> str:
    return first_line(error)[:200].rstrip(".:")  # a mismatch of weights lists every key
