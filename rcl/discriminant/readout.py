"""The linear layer that a closed form fits, and the fixed map of the features before it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.data.images.mapped import in_parts
from rcl.discriminant.moments import IMAGES_AT_A_TIME


class FeatureMap(nn.Module):
    """To unit length if `unit`, and then to so many random ReLU features if there is a `width`."""

    projection: Tensor | None

    def __init__(self, features: int, *, unit: bool = False, width: int | None = None) -> None:
        super().__init__()
        self.unit, self.width = unit, width or features
        self.register_buffer("projection", torch.randn(features, width) if width else None)

    def forward(self, features: Tensor) -> Tensor:
        if self.unit:
            features = F.normalize(features)
        return features if self.projection is None else (features @ self.projection).relu()


class Readout(nn.Module):
    """No gradient trains it. It may have columns for further views, which the caller scores."""

    weight: Tensor
    bias: Tensor

    def __init__(self, feature_map: FeatureMap, classes: int) -> None:
        super().__init__()
        self.feature_map = feature_map
        self.register_buffer("weight", torch.zeros(classes, feature_map.width))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        parts = map(self.feature_map, in_parts(features, IMAGES_AT_A_TIME))
        return torch.cat([F.linear(x, self.weight[:, : x.shape[1]], self.bias) for x in parts])


class Fit(NamedTuple):
    """A row for each present class. `features @ weight.T + bias` are calibrated logits."""

    weight: Tensor
    bias: Tensor
    shrinkage: float
    thresholds: Tensor | None = None
