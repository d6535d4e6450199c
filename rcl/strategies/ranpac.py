from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from rcl.data.examples import Examples
from rcl.models.heads import HeadSpec, ProjectedHead
from rcl.strategies.ncm import TEMPERATURE, NearestClassMean, sides


@dataclass
class RanPAC(NearestClassMean):
    """RanPAC (McDonnell et al., 2023), training-free: ridge regression on random ReLU features.

    Every class weighs the same, however many images it has and whenever they come. Exactly that
    would need a Gram matrix for each class, so the classes share one covariance about their means.
    A multi-label class gets Fisher's discriminant under the Gram matrix of all images.
    """

    features: int
    ridge: float

    images = 0  # that the Gram matrix is a sum over

    def head(self) -> HeadSpec:
        return HeadSpec("linear", projection=self.features)

    def setup(self) -> None:
        super().setup()
        self.gram = self.sums.new_zeros(self.features, self.features)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        head, members = cast(ProjectedHead, self.net.head), sides(data)
        if self.counts.any() and not self.images:
            self.upgrade_gram()
        for rows in torch.arange(len(data), device=members.device).split(self.net.pass_size):
            features = head.project(self.net.embed(data[rows].images))
            self.count(features, members[..., rows])
            self.gram.addmm_(features.T, features)
        self.images += len(data)

        present, absent = self.sums / self.counts.clamp_min(1)
        if self.net.multi_label:
            head.weight.copy_(self.solve(present - absent))
            head.bias.copy_(-(head.weight * (present + absent)).sum(1) / 2)
        else:
            head.weight.copy_(self.solve(present))
            head.bias.zero_()

    def solve(self, targets: Tensor) -> Tensor:
        system = self.gram.cpu().double() / self.images  # MPS has no doubles
        if not self.net.multi_label:
            means, counts = targets.cpu().double(), self.counts[0].cpu().double()
            classes = int((counts > 0).sum())
            # The covariance once for each class, and each class's mean once.
            system.mul_(classes).addmm_(means.T, (1 - classes * counts / self.images) * means)
        system.diagonal().add_(self.ridge * system.diagonal().mean() + 1e-12)
        return torch.linalg.solve(system, targets.cpu().double().T).T.float() / TEMPERATURE

    def upgrade_gram(self) -> None:
        """The first release summed the means of each class's images, or of each task's."""
        counts = self.counts[0]
        if self.net.multi_label:
            self.images = self.task * int(self.counts.sum(0).max())
            self.gram *= self.images / self.task
            return
        self.images, means = int(counts.sum()), self.sums[0] / counts.clamp_min(1)
        usual = self.images / int((counts > 0).sum())
        self.gram.mul_(usual).addmm_(means.T, (counts - usual) * means)
