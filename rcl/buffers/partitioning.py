"""Partitioning reservoir sampling (Kim et al., 2020), for imbalanced multi-label streams."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from rcl.buffers.balanced import Balanced
from rcl.data.examples import Examples

Counts = NDArray[np.float64]  # by class


@dataclass(kw_only=True)
class PartitioningReservoir(Balanced):
    """A class seen n times aims at a share in proportion to n ** rho.

    A task's images are offered once, in random order, when it ends.
    """

    rho: float

    def setup(self) -> None:
        self.offered = [0.0] * len(self.buffer.net.class_names)

    def choose(self, data: Examples, task: int) -> Tensor:
        labels = torch.cat([self.buffer.stored.labels.positive, data.labels.positive]).cpu().numpy()
        random = np.random.RandomState(int(torch.randint(2**31, (), device=data.ids.device)))
        stored, offered = len(self.buffer), np.array(self.offered)
        kept = list(range(stored))
        for row in stored + random.permutation(len(data)):
            offered += labels[row]
            shares = target_shares(offered, self.rho)
            if len(kept) < self.limit:
                kept.append(row)
            elif random.rand() < admission_chance(labels[row], offered, self.limit * shares):
                kept.append(row)
                del kept[evicted(labels[kept], shares, random)]
        self.offered = offered.tolist()
        return torch.tensor(kept, device=data.ids.device)


def target_shares(offered: Counts, rho: float) -> Counts:
    powers = np.maximum(offered, 1) ** rho * (offered > 0)
    return powers / (powers.sum() or 1)


def admission_chance(classes: NDArray[np.bool_], offered: Counts, quotas: Counts) -> float:
    """The image's rarest class has most of the say. An image without a class has no quota."""
    if not classes.any():
        return 0.0
    chances = np.minimum(1, quotas[classes] / offered[classes])
    return float(chances @ softmax(-offered[classes]))


def evicted(labels: NDArray[np.bool_], shares: Counts, random: np.random.RandomState) -> int:
    """An image of a class in excess, which costs the under-filled classes least."""
    if len(blank := np.flatnonzero(~labels.any(1))):
        return int(blank[0])
    counts = labels.sum(0)
    excess = counts - shares * counts.sum()
    full = np.flatnonzero(excess > 0 if (excess > 0).any() else counts > 0)
    candidates = np.flatnonzero(labels[:, random.choice(full, p=softmax(excess[full]))])
    losses = labels[candidates][:, excess < 0].sum(1)
    candidates = candidates[losses == losses.min()]
    left = counts - labels[candidates]
    distances = np.abs(left - shares * left.sum(1, keepdims=True)).sum(1)
    return int(candidates[distances.argmin()])
