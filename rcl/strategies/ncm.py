from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Examples
from rcl.discriminant.moments import IMAGES_AT_A_TIME, ClassSums
from rcl.models.heads import HeadSpec
from rcl.strategies.analytic import random_backbone_remark
from rcl.strategies.base import Strategy

TEMPERATURE = 0.1  # spreads the scores, and changes no decision
SIDES = 2  # where a class is present, and where it is known to be absent


@dataclass
class NearestClassMean(Strategy):
    """The nearest mean of a frozen backbone's normalised features (Mensink et al., 2013).

    A multi-label class has two means: of the images that show it, and of those known not to.
    """

    def head(self) -> HeadSpec:
        return HeadSpec("cosine", TEMPERATURE)

    def remark(self) -> str | None:
        is_continued = self.moments.images  # then its weights are the earlier run's
        return None if is_continued else random_backbone_remark(self.net)

    def setup(self) -> None:
        classes, features = self.net.head.weight.shape
        self.moments = ClassSums(features, classes, SIDES, device=self.new.device)

    def withdraw(self, learned: Examples) -> None:
        self.count(learned, withdrawn=True)
        self.moments.sums[self.moments.counts == 0] = 0  # but for rounding, they are

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        """All learning happens here, so that the thresholds are fitted to its result."""
        self.count(data)
        self.solve()

    @torch.no_grad()
    def count(self, data: Examples, *, withdrawn: bool = False) -> None:
        for start in range(0, len(data), IMAGES_AT_A_TIME):
            part = data[start : start + IMAGES_AT_A_TIME]
            positive = part.labels.positive
            sides = torch.stack([positive, part.labels.known & ~positive], dim=2)
            weights = -torch.ones(len(part)) if withdrawn else None
            self.moments.add(self.feature_map(self.net.embed(part.images)), sides, weights)

    def feature_map(self, features: Tensor) -> Tensor:
        return F.normalize(features)

    def solve(self) -> None:
        present, absent = F.normalize(self.moments.sums, dim=2).unbind(1)
        self.net.head.weight.copy_(present - absent if self.net.multi_label else present)
