"""Ridge regression: for one penalty by a linear solve, and for many in the eigenbasis."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Multiples of the mean eigenvalue, of which the training data chooses one.
SHRINKAGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
LEAST_VARIANCE = 1e-10  # of unit features. Below it lies only rounding


def solve_ridge(matrix: Tensor, rows: Tensor, penalty: float) -> Tensor:
    """`rows @ inverse(matrix + penalty * I)`, in fp32 on the CPU.

    It is solved in double precision, as the published penalties vanish in fp32's rounding.
    """
    system = matrix.cpu().to(torch.float64, copy=True)  # MPS has no doubles
    system.diagonal().add_(penalty)
    return torch.linalg.solve(system, rows.cpu().double().T).T.float()


def solve_shrunk(covariance: Tensor, rows: Tensor, share: float) -> Tensor:
    """With the covariance drawn towards its mean variance, so that few images give an inverse."""
    variance = max(float(covariance.diagonal().mean()), 1e-6)
    return solve_ridge((1 - share) * covariance, rows, share * variance)


class Spectrum(NamedTuple):
    """A covariance in its eigenbasis, where each penalty is a mere division."""

    variances: Tensor
    axes: Tensor  # as columns

    @classmethod
    def of(cls, covariance: Tensor) -> "Spectrum":
        variances, axes = torch.linalg.eigh(covariance)
        return cls(variances.clamp_min(0), axes)

    @classmethod
    def of_rows(cls, rows: Tensor) -> "Spectrum":
        """Of `rows.T @ rows`, the largest first. It is quicker for fewer rows than features."""
        _, values, axes = torch.linalg.svd(rows, full_matrices=False)
        return cls(values.square(), axes.T)

    def precisions(self, shrinkage: float) -> Tensor:
        return 1 / (self.variances + self.penalty(shrinkage))

    def penalty(self, shrinkage: float) -> Tensor:
        return shrinkage * self.variances.mean().clamp_min(LEAST_VARIANCE)


def best_penalty(hidden: Tensor, targets: Tensor, fitted: int, penalties: Sequence[float]) -> float:
    """Fit on the first `fitted` rows, and take the least squared error on the others."""
    hidden, targets = hidden.cpu().double(), targets.cpu().double()
    variances, axes = Spectrum.of_rows(hidden[:fitted])
    held_out, sums = hidden[fitted:] @ axes, axes.T @ (hidden[:fitted].T @ targets[:fitted])

    def error(penalty: float) -> float:
        predicted = (held_out / (variances + penalty)) @ sums
        return float((predicted - targets[fitted:]).square().sum())

    return min(penalties, key=error)
