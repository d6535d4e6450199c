"""A user's own backbone or head, built from its callable and tried once."""

from typing import Any

import torch
from torch import Tensor, nn

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.base.parts import Part
from rcl.models.modes import evaluating

TRIAL_IMAGES = 2


def custom_head(part: Part, features: int, classes: int) -> Any:
    head = built_module(part, features=features, classes=classes)
    width = output_width(part, head, torch.zeros(TRIAL_IMAGES, features), "classes")
    if width != classes:
        raise UserError(
            f"The head {part.target} gives {width} logits, and there are {classes} classes. "
            "Give it the arguments `features` and `classes`."
        )
    return head


def built_module(part: Part, **offered: int) -> nn.Module:
    module = part.build(**offered)
    if not isinstance(module, nn.Module):
        raise UserError(f"{part.target} gives a {type(module).__name__}. Return an nn.Module.")
    return module


def output_width(part: Part, module: nn.Module, blank: Tensor, axis: str) -> int:
    try:
        with evaluating(module), torch.no_grad():
            output = module(blank)
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        raise UserError(
            f"{part.target} cannot take an input of shape {list(blank.shape)}: "
            f"{first_line(error)}.\nBuild it from the sizes that rcl offers as arguments."
        ) from error
    if not isinstance(output, Tensor) or output.dim() != 2 or len(output) != len(blank):
        found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise UserError(
            f"{part.target} turns {list(blank.shape)} into {found}. It must give one tensor of "
            f"shape [images, {axis}]."
        )
    return output.shape[1]
