"""The base of the methods that fit a wide random layer's readout in closed form."""

import math
from dataclasses import dataclass
from typing import ClassVar, cast

import torch

from rcl.discriminant.ridge import RidgeRegression
from rcl.models.heads import HeadSpec, RidgeHead
from rcl.strategies.base import Strategy
from rcl.strategies.ncm import random_backbone_remark


@dataclass
class Analytic(Strategy):
    """ACIL's classifier (Zhuang et al., 2022): ridge regression on random ReLU features."""

    features: int
    ridge: float

    when_checked: ClassVar = {"features": 64}

    @property
    def ridge_head(self) -> RidgeHead:
        return cast(RidgeHead, self.net.head)

    def head(self) -> HeadSpec:
        return HeadSpec("ridge", projection=self.features)

    def remark(self) -> str | None:
        return random_backbone_remark(self.net)

    def setup(self) -> None:
        bound = 1 / math.sqrt(self.net.features)  # a linear layer's, for which `ridge` was chosen
        self.ridge_head.projection.uniform_(-bound, bound)
        self.regression = RidgeRegression()
        self.counts = torch.zeros_like(self.net.thresholds)
