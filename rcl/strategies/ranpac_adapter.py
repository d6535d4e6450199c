from dataclasses import dataclass
from typing import ClassVar

from rcl.data.examples import Examples
from rcl.models.heads import HeadSpec
from rcl.strategies.adapting import FirstTaskAdapter
from rcl.strategies.analytic import gram_moments, searched_penalty, write_regression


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
        self.penalty = searched_penalty(readout, features, targets)
        write_regression(readout, self.moments, self.penalty)
