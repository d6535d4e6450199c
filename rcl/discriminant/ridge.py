"""Ridge regression from running sums, which equals the regression on all data at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rcl.models.heads import PROJECTED_AT_A_TIME, RidgeHead


class RidgeRegression:
    """In double precision on the CPU, as the published penalties vanish in fp32's rounding."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor] = {}

    def add(
        self, head: RidgeHead, features: Tensor, targets: Tensor, weights: Tensor | None = None
    ) -> None:
        """Each image counts by its weight."""
        classes, width = head.readout.shape
        gram, moments = (
            self.sums.setdefault(name, torch.zeros(width, columns, dtype=torch.float64))
            for name, columns in (("gram", width), ("moments", classes))
        )
        weights = torch.ones(len(features)) if weights is None else weights.cpu()
        for start in range(0, len(features), PROJECTED_AT_A_TIME):
            rows = slice(start, start + PROJECTED_AT_A_TIME)
            hidden = head.project(features[rows]).cpu().double()
            weighted = (weights[rows, None] * hidden).T
            gram.addmm_(weighted, hidden)
            moments.addmm_(weighted, targets[rows].cpu().double())

    def write(self, head: RidgeHead, penalty: float) -> None:
        system = self.sums["gram"].clone()
        system.diagonal().add_(penalty)
        head.readout.copy_(torch.linalg.solve(system, self.sums["moments"]).T.float())

    def state_dict(self) -> dict[str, Tensor]:
        """As integers of the same bits, since state passes through the device and MPS has none."""
        return {name: part.view(torch.int64) for name, part in self.sums.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.sums = {name: part.cpu().view(torch.float64) for name, part in state.items()}


def best_penalty(hidden: Tensor, targets: Tensor, fitted: int, penalties: Sequence[float]) -> float:
    """Fit on the first `fitted` rows, and take the least squared error on the others."""
    hidden, targets = hidden.cpu().double(), targets.cpu().double()
    left, values, right = torch.linalg.svd(hidden[:fitted], full_matrices=False)
    held_out, moments = hidden[fitted:] @ right.T, left.T @ targets[:fitted]

    def error(penalty: float) -> float:
        predicted = (held_out * values / (values.square() + penalty)) @ moments
        return float((predicted - targets[fitted:]).square().sum())

    return min(penalties, key=error)
