"""Herding (Welling, 2009), as iCaRL uses it to choose exemplars."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.buffers.balanced import Balanced
from rcl.data.examples import Examples


@dataclass
class Herding(Balanced):
    """Equal shares a class. Each class is stored in its herding order, and shrinks from the end."""

    def choose(self, data: Examples, task: int) -> Tensor:
        stored, new = self.buffer.stored.labels.positive, data.labels.positive
        features = F.normalize(self.buffer.net.embed(data.images))
        shares = equal_shares(stored.sum(0) + new.sum(0), self.limit, self.per_class or self.limit)
        chosen = []
        for index, share in enumerate(shares.tolist()):
            kept = stored[:, index].nonzero().flatten()[:share]
            rows = new[:, index].nonzero().flatten()
            chosen += [kept, len(stored) + rows[herd(features[rows], share - len(kept))]]
        return torch.cat(chosen)


def equal_shares(available: Tensor, size: int, most: int) -> Tensor:
    """Deal `size` slots to the classes in turn, passing over those that have no image left."""
    rounds = torch.arange(min(most, int(available.max())), device=available.device)
    dealt = (rounds[:, None] < available).nonzero()[:size, 1]
    return dealt.bincount(minlength=len(available))


def herd(features: Tensor, count: int) -> list[int]:
    """Distinct rows, each the one that brings the running mean nearest to the mean of all."""
    mean = features.mean(0)
    chosen = features.new_zeros(0, dtype=torch.int64)  # on the device, so that no choice waits
    for number in range(1, count + 1):
        wanted = number * mean - features[chosen].sum(0)
        distances = (features - wanted).norm(dim=1).index_fill_(0, chosen, math.inf)
        chosen = torch.cat([chosen, distances.argmin(0, keepdim=True)])
    return chosen.tolist()
