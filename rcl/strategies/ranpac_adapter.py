from dataclasses import dataclass
from typing import ClassVar

import torch

from rcl.data.examples import Examples
from rcl.discriminant.solver import best_penalty
from rcl.models.heads import HeadSpec
from rcl.strategies.adapting import FirstTaskAdapter
from rcl.strategies.analytic import gram_moments, write_regression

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
        self.moments = gram_moments(self.net.head.readout)

    def end_task(self, data: Examples) -> None:
        readout, targets = self.net.head.readout, data.labels.values
        features = self.net.embed(data.images)
        self.moments.add(features, targets, feature_map=readout.feature_map)
        order = torch.randperm(len(data), device=features.device)
        hidden, fitted = readout.feature_map(features[order]), int(FITTED_SHARE * len(data))
        self.penalty = best_penalty(hidden, targets[order], fitted, PENALTIES)
        write_regression(readout, self.moments, self.penalty)
