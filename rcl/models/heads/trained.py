"""Heads that gradients train. Each has a row for every class from the start."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.discriminant.readout import FeatureMap, Readout

BELOW_ANY_COSINE = -2.0


class Head(nn.Linear):
    """Calling it gives the logits that train. A `readout` predicts instead, once it is fitted."""

    readout: Readout

    def predict(self, features: Tensor) -> Tensor:
        if not hasattr(self, "readout"):
            return self(features)
        is_fitted = self.readout.weight.any() | self.readout.bias.any()
        return torch.where(is_fitted, self.readout(features), self(features))

    def forget_fit(self) -> None:
        self.readout.weight.zero_()
        self.readout.bias.zero_()


class ProjectedHead(Head):
    """A linear head on random ReLU features of the unit feature."""

    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(width, classes)
        self.feature_map = FeatureMap(features, unit=True, width=width)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.feature_map(features))


class CosineHead(Head):
    def __init__(self, features: int, classes: int, temperature: float) -> None:
        super().__init__(features, classes, bias=False)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features), F.normalize(self.weight)) / self.temperature


class ScaledCosineHead(Head):
    """Cosines times one learned scale. A class with several proxies weighs them by a softmax."""

    def __init__(self, features: int, classes: int, proxies: int = 1) -> None:
        super().__init__(features * proxies, classes, bias=False)
        self.scale = nn.Parameter(torch.ones(()))

    def proxy_cosines(self, features: Tensor) -> Tensor:
        return cosines_by_proxy(features, self.weight)

    def cosines(self, features: Tensor) -> Tensor:
        cosines = self.proxy_cosines(features)
        return (cosines.softmax(2) * cosines).sum(2)

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * self.cosines(features)


class UprightCosineHead(ScaledCosineHead):
    """Each proxy stands for a rotation of the image. The head scores the first, the upright one."""

    def cosines(self, features: Tensor) -> Tensor:
        return self.proxy_cosines(features)[:, :, 0]


def cosines_by_proxy(features: Tensor, weight: Tensor) -> Tensor:
    """As [images, classes, proxies], where a class's row holds its proxies end to end."""
    proxies = F.normalize(weight.view(-1, features.shape[1]))
    return F.linear(F.normalize(features), proxies).unflatten(1, (len(weight), -1))
