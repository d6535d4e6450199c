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

    A task's classes weigh the same, however many images they have. Hidden labels would need a
    Gram matrix for each class, so a multi-label class gets Fisher's discriminant under one for all.
    """

    features: int
    ridge: float

    def head(self) -> HeadSpec:
        return HeadSpec("linear", projection=self.features)

    def setup(self) -> None:
        super().setup()
        self.gram = self.sums.new_zeros(self.features, self.features)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        head, members = cast(ProjectedHead, self.net.head), sides(data)
        weights = (members[0] / members[0].sum(1, keepdim=True).clamp_min(1)).sum(0)
        if self.net.multi_label:
            weights = torch.full_like(weights, 1 / len(data))
        for rows in torch.arange(len(data), device=weights.device).split(self.net.pass_size):
            features = head.project(self.net.embed(data[rows].images))
            self.count(features, members[..., rows])
            self.gram.addmm_(features.T * weights[rows], features)

        present, absent = self.sums / self.counts.clamp_min(1)
        if self.net.multi_label:
            head.weight.copy_(self.solve(present - absent))
            head.bias.copy_(-(head.weight * (present + absent)).sum(1) / 2)
        else:
            head.weight.copy_(self.solve(present))
            head.bias.zero_()

    def solve(self, targets: Tensor) -> Tensor:
        system = self.gram.cpu().double()  # MPS has no doubles
        system.diagonal().add_(self.ridge * system.diagonal().mean() + 1e-12)
        return torch.linalg.solve(system, targets.cpu().double().T).T.float() / TEMPERATURE
