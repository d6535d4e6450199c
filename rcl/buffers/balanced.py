"""Policies that share the buffer equally, when a task ends."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rcl.buffers.policy import Policy
from rcl.data.examples import Examples


class Balanced(Policy, ABC):
    @abstractmethod
    def choose(self, data: Examples, task: int) -> Tensor:
        """The rows to keep, of the stored images followed by the new ones."""

    def end_task(self, data: Examples, task: int, seen: Tensor) -> None:
        stored = len(self.buffer)
        chosen = self.choose(data, task)
        self.buffer.keep(chosen[chosen < stored])
        self.buffer.append(data[chosen[chosen >= stored] - stored], task)


@dataclass
class TaskBalanced(Balanced):
    def choose(self, data: Examples, task: int) -> Tensor:
        tasks = torch.cat([self.buffer.tasks, torch.full_like(data.ids, task)])
        groups = tasks[:, None] == torch.arange(task + 1, device=tasks.device)
        return balanced_choice(groups, self.limit)


@dataclass
class ClassBalanced(Balanced):
    def choose(self, data: Examples, task: int) -> Tensor:
        groups = torch.cat([self.buffer.stored.labels.positive, data.labels.positive])
        return balanced_choice(groups, self.limit, self.per_class)


def balanced_choice(groups: Tensor, size: int, most: int | None = None) -> Tensor:
    """Distinct random rows, each from the group that has the fewest so far and has rows left.

    Disjoint groups get equal shares, and what a small one cannot fill goes to the others, up to
    `most` a group. Rows that are in no group come last.
    """
    order = torch.randperm(len(groups), device=groups.device)
    shuffled = groups[order].cpu().numpy()
    queues = [np.flatnonzero(column).tolist() for column in shuffled.T]
    counts = np.zeros(len(queues), dtype=int)
    chosen: set[int] = set()
    while len(chosen) < size and any(queues):
        neediest = min((g for g, queue in enumerate(queues) if queue), key=counts.item)
        if most and counts[neediest] >= most:
            break
        row = queues[neediest].pop()
        if row not in chosen:
            chosen.add(row)
            counts += shuffled[row]
    ungrouped = np.flatnonzero(~shuffled.any(1))[: size - len(chosen)]
    return order[sorted(chosen) + ungrouped.tolist()]
