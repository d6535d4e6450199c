"""Try a library's model at the size that it will see."""

import torch

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.models.backbones.base import Backbone

USUAL_SIDE = 224


def measured(backbone: Backbone, name: str, channels: int, side: int, own_side: int) -> Backbone:
    """With its number of features filled in."""
    try:
        with torch.no_grad():
            backbone.features = backbone.eval()(torch.zeros(1, channels, side, side))[0].shape[1]
    except (RuntimeError, AssertionError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise misfit(name, side, error, own_side) from error
    return backbone.train()


def misfit(name: str, side: int, error: Exception, own_side: int = USUAL_SIDE) -> UserError:
    return UserError(
        f"backbone.model={name} cannot take images of {side} px: {brief(error)}.\n"
        f"Use backbone.input_size={own_side}, or another model."
    )


def brief(error: Exception) -> str:
    return first_line(error)[:200].rstrip(".:")  # a mismatch of weights lists every key
