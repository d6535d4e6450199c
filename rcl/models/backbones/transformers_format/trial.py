"""Finds a model's features by trying a shallow copy with random weights, or refuses the model."""

import inspect
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from rcl.base.errors import UserError, is_out_of_memory
from rcl.models.backbones.base import brief
from rcl.models.backbones.transformers_format.configs import (
    Blueprint,
    classifier_class,
    config_of,
    model_class,
    own_side,
    vision_config,
    vision_part,
)
from rcl.models.backbones.transformers_format.encoder import TransformersBackbone
from rcl.models.custom import TRIAL_IMAGES

TRIAL_BLOCKS = 2
REMEDY = "Choose another model, or load it in a backbone of your own."


def check_takes_images(name: str, blueprint: Blueprint) -> None:
    config = config_of(blueprint)
    has_base = type(config) in transformers.MODEL_MAPPING
    if not has_base and not classifier_class(config):
        raise UserError(f"transformers has no encoder for backbone.model={name}. {REMEDY}")
    with torch.device("meta"):
        model = shallow_model(blueprint | {"classifier": not has_base})
    arguments = inspect.signature(model.forward).parameters.values()
    if [argument.name for argument in arguments][:1] != ["pixel_values"]:
        raise UserError(f"backbone.model={name} does not take images. Choose a vision model.")
    needed = [
        argument.name
        for argument in list(arguments)[1:]
        if argument.default is argument.empty and argument.kind is not argument.VAR_KEYWORD
    ]
    if needed:
        raise UserError(
            f"backbone.model={name} needs {' and '.join(needed)} beside the images, which rcl "
            "does not give.\nChoose a model of a fixed resolution, such as "
            "google/siglip2-base-patch16-224."
        )


def feature_facts(name: str, blueprint: Blueprint) -> Blueprint:
    side = own_side(config_of(blueprint))
    try:
        # A run's random numbers must not depend on whether the blueprint was known before.
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            maps = torch.randn(TRIAL_IMAGES, len(blueprint["mean"]), side, side)
            facts = pooling_facts(blueprint, maps)
            model = shallow_model(blueprint | facts)
            facts |= patch_facts(model)
            facts |= layer_facts(TransformersBackbone(model, blueprint | facts), maps)
            backbone = TransformersBackbone(model, blueprint | facts)
            first, second = (torch.cat(backbone.summaries(maps), dim=1) for _ in range(2))
    except Exception as error:  # each model has its own
        if is_out_of_memory(error):
            raise
        raise UserError(
            f"Cannot read the features of backbone.model={name}: {brief(error)}.\n{REMEDY}"
        ) from error
    if len(first) != len(maps):
        raise UserError(f"backbone.model={name} joins a batch's images into one sequence. {REMEDY}")
    if not torch.allclose(first, second, rtol=0, atol=0, equal_nan=True):
        raise UserError(
            f"backbone.model={name} gives random features: two passes of one image differ. {REMEDY}"
        )
    return facts


def shallow_model(blueprint: Blueprint) -> Any:
    """How a model is read does not depend on its depth, and a deep one takes long to build."""
    config = config_of(blueprint)
    for part in (config, vision_config(config), config.get_text_config()):
        depth = vars(part).get("num_hidden_layers")
        if isinstance(depth, int):
            part.num_hidden_layers = min(depth, TRIAL_BLOCKS)
    kind, options = model_class(config, blueprint)
    return vision_part(kind(config, **options)).eval()


def pooling_facts(blueprint: Blueprint, maps: Tensor) -> Blueprint:
    """The model's pooled output if it has one, and otherwise what its own classifier reads."""
    config = config_of(blueprint)
    if vision_config(config) is not config or not classifier_class(config):
        return {}
    through_classifier = {"classifier": True}
    classifier = shallow_model(blueprint | through_classifier)
    base = classifier.base_model
    if base is classifier or set(classifier.parameters()) != set(base.parameters()):
        return through_classifier  # it has layers of its own before the last one
    # ViT's pooler is a further layer, which its classifier leaves out and never trains.
    facts = {"pooler": getattr(base, "pooler", None) is not None}
    plain = TransformersBackbone(base, blueprint)
    pooled = plain.encoder(maps).get("pooler_output")
    if pooled is not None and pooled[0].numel() == pooled.shape[1]:  # one value per channel
        return facts
    read = TransformersBackbone(classifier, blueprint | through_classifier)(maps)[0]
    return facts if is_same(plain(maps)[0], read) else through_classifier


def patch_facts(model: Any) -> Blueprint:
    """A pair in the config counts if the patches are square and do not overlap."""
    size = getattr(model.config, "patch_size", None)
    if isinstance(size, list | tuple):
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d) and {*size, *layer.stride} == {size[0]}:
                return {"patch": size[0]}
    return {}


def layer_facts(backbone: TransformersBackbone, maps: Tensor) -> Blueprint:
    """Which norm the last block's output passes, or where the inner maps have their channels."""
    calls: list[tuple[str, Tensor, Tensor]] = []

    def note(name: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.append((name, inputs[0], output))

    with ExitStack() as hooks:
        for name, module in backbone.encoder.model.named_modules():
            is_in_block = any(part.isdigit() for part in name.split("."))
            if type(module).__name__.endswith("Norm") and not is_in_block:
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        *_, inner, last = backbone.encoder(maps, all_layers=True).hidden_states
    if inner.dim() == 4:  # the image is square, and so is the map
        return {"channel_axis": 1 if inner.shape[2] == inner.shape[3] else -1}
    for name, given, normed in calls:
        if is_same(given, last) or is_same(given, last[:, 0]):
            return {"norm": name}
        if is_same(normed, last):
            return {"norm": name, "last_normed": True}
    return {"norm": None}


def is_same(one: Tensor, other: Tensor) -> bool:
    """Up to rounding, at any scale."""
    return one.shape == other.shape and bool((one - other).norm() <= 1e-5 * other.norm())
