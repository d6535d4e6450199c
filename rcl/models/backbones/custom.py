"""A user's module as a backbone."""

import torch
from torch import Tensor, nn

from rcl.base.parts import Part
from rcl.models.backbones.base import Backbone, ForeignBackbone
from rcl.models.custom import TRIAL_IMAGES, built_module, output_width


class CustomBackbone(ForeignBackbone):
    """One stage, so the pooled feature is also the map that is distilled."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__([module], nn.Identity(), middle_depth=1, features=0)

    def middle(self, maps: Tensor) -> Tensor:
        return super().middle(maps.contiguous())  # `view` would fail on channels-last


def custom_backbone(part: Part, channels: int, side: int) -> Backbone:
    module = built_module(part, channels=channels, side=side)
    if isinstance(module, Backbone):
        return module
    backbone = CustomBackbone(module)
    blank = torch.zeros(TRIAL_IMAGES, channels, side, side)
    backbone.features = output_width(part, module, blank, "features")
    return backbone
