"""A vision model in the format of the transformers library, built by that library's own code."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from rcl.base.errors import UserError, is_out_of_memory
from rcl.base.wording import some
from rcl.models.backbones.base import USUAL_SIDE, Backbone, ForeignBackbone, brief, measured
from rcl.models.backbones.layers import inner_blocks, map_summary, token_summaries

try:
    import transformers
except ImportError as error:
    raise UserError(
        "backbone=transformers needs the transformers extra. Run: pip install transformers"
    ) from error

Blueprint = dict[str, Any]  # the model's config, and the mean and std of its preprocessing
# With these, a config makes the library fetch code, kernels or another model.
FETCHING_KEYS = ("auto_map", "quantization_config", "backbone", "use_pretrained_backbone")


class Encoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, maps: Tensor, all_layers: bool = False) -> Any:
        return self.model(maps, output_hidden_states=all_layers, return_dict=True, **self.options)


class TransformersBackbone(ForeignBackbone):
    """Its last hidden state is the map to distil."""

    def __init__(self, model: Any, patch: int) -> None:
        super().__init__([Encoder(model)], nn.Identity(), middle_depth=1, features=0)
        self.patch = patch

    def middle(self, maps: Tensor) -> Tensor:
        return self(maps)[1]

    def _features(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.stages[0](maps)
        return self._pooled(outputs, maps), outputs.last_hidden_state

    def summaries(self, maps: Tensor) -> list[Tensor]:
        model: Any = self.stages[0].model
        outputs = self.stages[0](maps, all_layers=True)
        states, pooled = outputs.hidden_states[1:], self._pooled(outputs, maps)
        if states[-1].dim() == 4:
            return [*map(map_summary, states[-3:-1]), pooled]
        if states[0].shape != states[-1].shape:  # a pyramid of tokens, as in Swin
            return [*(map_summary(state, -1) for state in states[:-1][-3:-1]), pooled]
        norm = getattr(model, "layernorm", getattr(model, "post_layernorm", nn.Identity()))
        layers = [norm(states[index]) for index in (*inner_blocks(len(states)), -1)]
        return [*token_summaries(layers, self._prefix_tokens(states[-1], maps)), pooled]

    def _pooled(self, outputs: Any, maps: Tensor) -> Tensor:
        last = outputs.last_hidden_state
        if outputs.get("pooler_output") is not None:
            return outputs.pooler_output.flatten(1)
        if last.dim() == 4:
            return map_summary(last)
        return last[:, 0] if self._prefix_tokens(last, maps) else last.mean(1)

    def _prefix_tokens(self, tokens: Tensor, maps: Tensor) -> int:
        return max(0, tokens.shape[1] - math.prod(side // self.patch for side in maps.shape[2:]))


@cache
def blueprint_of(name: str) -> Blueprint:
    with refusals_explained(name):
        config = transformers.PretrainedConfig.get_config_dict(located(name))[0]
        processing = transformers.ImageProcessingMixin.get_image_processor_dict(located(name))[0]
        model_type = config.get("model_type")
        if model_type == "timm_wrapper" or "pretrained_cfg" in config:
            raise UserError(
                f"backbone.model={name} is in timm's format. "
                f"Use backbone=timm backbone.model=hf-hub:{name}."
            )
        check_built_in(model_type, name)
        channels = config.get("vision_config", config).get("num_channels", 3)
        mean, std = [0.0] * channels, [1.0] * channels
        if processing.get("do_normalize", True):
            mean, std = (processing[key] for key in ("image_mean", "image_std"))
        mean, std = (each if isinstance(each, list) else [each] * channels for each in (mean, std))
    return {"config": without_sources(config), "mean": mean, "std": std}


def located(name: str) -> str:
    return str(Path(name).expanduser()) if name.startswith("~") else name


def check_built_in(model_type: Any, name: str) -> None:
    if model_type not in transformers.CONFIG_MAPPING or model_type.startswith("timm"):
        raise UserError(
            f"backbone.model={name} has the model type {model_type!r}, which is not built into "
            "transformers, and rcl never runs a model's own code.\nUpgrade transformers, or "
            "load it in a backbone of your own."
        )


def without_sources(config: Any) -> Any:
    """A config may be a stranger's, so it names nothing to load."""
    if not isinstance(config, dict):
        return config
    return {
        key: without_sources(value)
        for key, value in config.items()
        if not (key.startswith("_") or "implementation" in key or key in FETCHING_KEYS)
    }


def config_of(blueprint: Blueprint) -> Any:
    settings = without_sources(blueprint["config"])
    check_built_in(settings["model_type"], "of the saved model")
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)


def vision_setting(blueprint: Blueprint, key: str, default: int) -> int:
    config = config_of(blueprint)
    value = getattr(getattr(config, "vision_config", config), key, None)
    return value if isinstance(value, int) else default


def patch_size(blueprint: Blueprint) -> int:
    return vision_setting(blueprint, "patch_size", 1)


def library_backbone(
    name: str, *, blueprint: Blueprint, pretrained: bool, file: str | None, side: int | None
) -> Backbone:
    if file:
        raise UserError(
            "backbone=transformers takes no weights file. Give its folder as the model."
        )
    config, missing = config_of(blueprint), []
    with refusals_explained(name):
        kind: Any = transformers.MODEL_MAPPING[type(config)]
        # ViT's pooler is a further layer, which most of its checkpoints never trained.
        has_pooler = "add_pooling_layer" in inspect.signature(kind.__init__).parameters
        options = {"add_pooling_layer": False} if has_pooler else {}
        if pretrained:
            model, report = kind.from_pretrained(
                located(name), config=config, dtype="float32", output_loading_info=True, **options
            )
            missing = sorted(report["missing_keys"])
        else:
            model = kind(config, **options)
    if missing:
        raise UserError(
            f"The weights of backbone.model={name} lack {some(missing, 3)}, which would stay "
            "random. Choose another model."
        )
    model = getattr(model, "vision_model", model)  # of a model that also reads text
    if model.main_input_name != "pixel_values":
        raise UserError(f"backbone.model={name} does not take images. Choose a vision model.")
    own_side = vision_setting(blueprint, "image_size", USUAL_SIDE)
    backbone = TransformersBackbone(model, patch_size(blueprint))
    return measured(backbone, name, len(blueprint["mean"]), side or own_side, own_side)


@contextmanager
def refusals_explained(name: str) -> Iterator[None]:
    """Without the library's reports on the head that it leaves out, or a bar beside rcl's."""
    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # the hub, the file formats and the models each have their own
        if isinstance(error, UserError) or is_out_of_memory(error):
            raise
        raise UserError(
            f"Cannot get backbone.model={name}: {brief(error)}.\nGive the hub's name or the "
            "folder of a vision model with its preprocessor_config.json. A gated model needs "
            "`hf auth login` first."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
