from dataclasses import dataclass
from typing import ClassVar, cast

import torch

from rcl.data.examples import Examples
from rcl.discriminant.ridge import RidgeRegression, best_penalty
from rcl.models.heads import HeadSpec, RidgeHead
from rcl.strategies.first_task_adapter import FirstTaskAdapter

PENALTIES = [10.0**power for power in range(8, -9, -1)]  # of equal ones, the largest wins
FITTED_SHARE = 0.8


@dataclass
class AdaptedRanPAC(FirstTaskAdapter):
    """RanPAC (McDonnell et al., 2023): adapt once, then ridge regression on random features."""

    features: int

    when_checked: ClassVar = {"features": 64}

    def head(self) -> HeadSpec:
        return HeadSpec("ridge", projection=self.features)

    def setup(self) -> None:
        super().setup()
        self.regression = RidgeRegression()

    def end_task(self, data: Examples) -> None:
        head, targets = cast(RidgeHead, self.net.head), data.labels.values
        features = self.net.embed(data.images)
        self.regression.add(head, features, targets)
        order = torch.randperm(len(data), device=features.device)
        hidden, fitted = head.project(features[order]), int(FITTED_SHARE * len(data))
        self.penalty = best_penalty(hidden, targets[order], fitted, PENALTIES)
        self.regression.write(head, self.penalty)
