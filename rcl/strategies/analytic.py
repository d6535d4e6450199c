"""The bases of the methods that fit a linear readout of a fixed feature map in closed form."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from rcl.discriminant.moments import Moments
from rcl.discriminant.readout import Readout
from rcl.discriminant.solver import best_penalty, solve_ridge
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.strategies.base import Strategy

PENALTIES = [10.0**power for power in range(8, -9, -1)]  # of equal ones, the largest wins
FITTED_SHARE = 0.8
MOST_SEARCHED = 5000  # images, as the search takes cubic time. A task of CIFAR-100 has as many


@dataclass
class Analytic(Strategy):
    """ACIL's classifier (Zhuang et al., 2022): ridge regression on random ReLU features."""

    features: int
    ridge: float | None

    when_checked: ClassVar = {"features": 64}

    def head(self) -> HeadSpec:
        return HeadSpec("ridge", projection=self.features)

    def remark(self) -> str | None:
        return random_backbone_remark(self.net)

    def setup(self) -> None:
        bound = 1 / math.sqrt(self.net.features)  # a linear layer's, for which `ridge` was chosen
        readout = self.net.head.readout
        readout.feature_map.get_buffer("projection").uniform_(-bound, bound)
        self.moments = gram_moments(readout)
        self.counts = torch.zeros_like(self.net.thresholds)

    def regress(self, features: Tensor, targets: Tensor, weights: Tensor, unit: float = 1) -> None:
        """On these images and all earlier ones, each counting by its weight over `unit`."""
        readout = self.net.head.readout
        if not (self.ridge or self.moments.images):
            self.chosen_ridge = searched_penalty(readout, features, targets, weights / unit)
        self.moments.add(features, targets, weights, readout.feature_map)
        write_regression(readout, self.moments, unit * (self.ridge or self.chosen_ridge))


def searched_penalty(
    readout: Readout, features: Tensor, targets: Tensor, weights: Tensor | None = None
) -> float:
    """The power of ten that best predicts a random fifth of these images from the others."""
    rows = torch.randperm(len(features), device=features.device)[:MOST_SEARCHED]
    hidden, targets = readout.feature_map(features[rows]), targets[rows]
    if weights is not None:
        hidden, targets = (each * weights[rows, None].sqrt() for each in (hidden, targets))
    return best_penalty(hidden, targets, int(FITTED_SHARE * len(rows)), PENALTIES)


def gram_moments(readout: Readout) -> Moments:
    classes, features = readout.weight.shape
    return Moments(features, classes, centred=False, dtype=torch.float64)


def write_regression(readout: Readout, moments: Moments, penalty: float) -> None:
    readout.weight.copy_(solve_ridge(moments.scatter, moments.sums[:, 0], penalty))


def random_backbone_remark(net: Network) -> str | None:
    if net.backbone_spec.is_pretrained or net.backbone_spec.part:
        return None
    return "This method never trains its backbone, which is random here. Use backbone=timm."
