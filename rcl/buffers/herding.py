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
    """An equal share per class, which the tasks that brought the class share equally in turn.

    Each task's images of a class are stored in their herding order, and shrink from the end.
    """

    def choose(self, data: Examples, task: int) -> Tensor:
        stored, new = self.buffer.stored.labels.positive, data.labels.positive
        features = F.normalize(self.buffer.net.embed(data.images))
        shares = equal_shares(stored.sum(0) + new.sum(0), self.limit, self.per_class or self.limit)
        chosen = []
        for index, share in enumerate(shares.tolist()):
            slots, rows = stored[:, index].nonzero().flatten(), new[:, index].nonzero().flatten()
            origins = self.buffer.tasks[slots]
            by_task = [slots[origins == origin] for origin in origins.unique()]
            sizes = torch.tensor([*map(len, by_task), len(rows)])
            *earlier, fresh = equal_shares(sizes, share, share).tolist()
            chosen += [own[:count] for own, count in zip(by_task, earlier, strict=True)]
            chosen.append(len(stored) + rows[herd(features[rows], fresh)])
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
