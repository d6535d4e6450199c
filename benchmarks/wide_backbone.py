"""A backbone that costs next to nothing, and gives as many features as bda takes of DINOv2."""

import torch
from torch import Tensor, nn

from rcl.models.backbones import ARCHITECTURES, Backbone

FEATURES = 6 * 384


class WideBackbone(nn.Module):
    weight: Tensor

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        same_for_all_seeds = torch.Generator().manual_seed(0)
        weight = torch.randn(channels * side * side, FEATURES, generator=same_for_all_seeds)
        self.register_buffer("weight", weight)

    def forward(self, maps: Tensor) -> Tensor:
        return (maps.flatten(1) @ self.weight).relu()


def in_place_of_convnet() -> None:
    """For a kept model, which takes no backbone of one's own. Its images must have 8 px."""
    ARCHITECTURES["convnet"] = lambda channels, width: Backbone(
        [WideBackbone(channels, 8)], nn.Identity(), middle_depth=1, features=FEATURES
    )
