from dataclasses import dataclass
from typing import ClassVar, cast

from torch import Tensor

from rcl.discriminant.moments import Moments
from rcl.discriminant.solver import solve_ridge
from rcl.models.heads import HeadSpec
from rcl.models.heads.trained import ProjectedHead
from rcl.strategies.ncm import SIDES, TEMPERATURE, NearestClassMean


@dataclass
class RanPAC(NearestClassMean):
    """RanPAC (McDonnell et al., 2023), training-free: ridge regression on random ReLU features.

    Every class weighs the same, however many images it has and whenever they come. Exactly that
    would need a Gram matrix for each class, so the classes share one covariance about their means.
    A multi-label class gets Fisher's discriminant under the Gram matrix of all images.
    """

    features: int
    ridge: float

    when_checked: ClassVar = {"features": 64}

    def head(self) -> HeadSpec:
        return HeadSpec("linear", projection=self.features)

    def setup(self) -> None:
        classes, device = len(self.new), self.new.device
        self.moments: Moments = Moments(self.features, classes, SIDES, centred=False, device=device)

    def feature_map(self, features: Tensor) -> Tensor:
        return cast(ProjectedHead, self.net.head).feature_map(features)

    def solve(self) -> None:
        head, moments = self.net.head, self.moments
        present, absent = (moments.sums / moments.counts.clamp_min(1)[:, :, None]).unbind(1)
        if self.net.multi_label:
            head.weight.copy_(self.directions(moments.scatter / moments.images, present - absent))
            head.bias.copy_(-(head.weight * (present + absent)).sum(1) / 2)
            return
        # The covariance once for each class, and each class's mean once.
        classes = int((moments.counts[:, 0] > 0).sum())
        within = moments.within_scatter(parts=slice(1))
        gram = within.addmm_(present.T, present, beta=classes / moments.images)
        head.weight.copy_(self.directions(gram, present))
        head.bias.zero_()

    def directions(self, gram: Tensor, means: Tensor) -> Tensor:
        penalty = self.ridge * float(gram.diagonal().mean()) + 1e-12
        return solve_ridge(gram, means, penalty) / TEMPERATURE
