"""From a blueprint to the library's config and model class. A blueprint may be a stranger's."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from torch import nn

from rcl.base.errors import UserError
from rcl.models.backbones.base import USUAL_SIDE

# `config`, `mean` and `std`, and these, each of which may be absent:
#   bgr           the model takes its channels in reverse order
#   pooler        it is built with its optional pooling layer
#   classifier    it is built as the library's classifier without the last layer
#   norm          the name of the norm that follows its last block, or None
#   last_normed   its last hidden state has already passed that norm
#   channel_axis  of its inner maps
#   patch         the side of a patch, where the config gives a pair
#   folder        the name of the local folder that it came from
Blueprint = dict[str, Any]
# With these, a config makes the library fetch code, kernels or another model.
FETCHING_KEYS = ("auto_map", "quantization_config", "backbone", "use_pretrained_backbone")
# With these, it builds parts of a model in the precision of their file. rcl's weights are fp32.
PRECISION_KEYS = ("dtype", "torch_dtype")


def check_built_in(model_type: Any, name: str) -> None:
    if model_type not in transformers.CONFIG_MAPPING or model_type.startswith("timm"):
        raise UserError(
            f"backbone.model={name} has the model type {model_type!r}, which is not built into "
            "transformers, and rcl never runs a model's own code.\nUpgrade transformers, or "
            "load it in a backbone of your own."
        )


def without_sources(settings: Any) -> Any:
    """The architecture alone, with nothing about what to load or how."""
    if not isinstance(settings, dict):
        return settings
    dropped = (*FETCHING_KEYS, *PRECISION_KEYS)
    return {
        key: without_sources(value)
        for key, value in settings.items()
        if not (key.startswith("_") or "implementation" in key or key in dropped)
    }


def unmasked(settings: dict[str, Any]) -> dict[str, Any]:
    """A masked autoencoder hides patches for its pretraining only."""
    if hasattr(config_of({"config": settings}), "mask_ratio"):
        return settings | {"mask_ratio": 0.0}
    return settings


@contextmanager
def errors_only() -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def config_of(blueprint: Blueprint) -> Any:
    settings = without_sources(blueprint["config"])
    check_built_in(settings["model_type"], "of the saved model")
    with errors_only():  # SigLIP's own defaults draw a warning
        config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
    if blueprint.get("classifier"):
        config.num_labels = 0  # so its logits are what its last layer would read
    return config


def vision_config(config: Any) -> Any:
    return getattr(config, "vision_config", config)


def vision_setting(config: Any, key: str, default: int) -> int:
    value = getattr(vision_config(config), key, None)
    return value if isinstance(value, int) else default


def own_side(config: Any) -> int:
    size = getattr(vision_config(config), "image_size", None)
    if isinstance(size, list | tuple):
        return min(size)
    return size if isinstance(size, int) else USUAL_SIDE


def patch_size(blueprint: Blueprint) -> int:
    """1 for a model that does not cut its images into patches."""
    return blueprint.get("patch") or vision_setting(config_of(blueprint), "patch_size", 1)


def vision_part(model: Any) -> Any:
    """Without what reads text, and without the empty last layer of a classifier of no classes."""
    for name, child in list(model.named_children()):
        if isinstance(child, nn.Linear) and child.out_features == 0:
            setattr(model, name, nn.Identity())
    return getattr(model, "vision_model", model)


def classifier_class(config: Any) -> Any:
    """None if the library has no classifier for the model."""
    return first_class(transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, config)


def first_class(mapping: Any, config: Any) -> Any:
    kinds = mapping.get(type(config), None)
    return kinds[0] if isinstance(kinds, tuple) else kinds


def model_class(config: Any, blueprint: Blueprint) -> tuple[Any, dict[str, Any]]:
    """The class, and its arguments beside the config."""
    if blueprint.get("classifier"):
        return classifier_class(config), {}
    kind = first_class(transformers.MODEL_MAPPING, config)
    if "add_pooling_layer" in inspect.signature(kind.__init__).parameters:
        return kind, {"add_pooling_layer": blueprint.get("pooler", False)}
    return kind, {}
