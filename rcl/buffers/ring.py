"""The ring buffer of GEM (Lopez-Paz and Ranzato, 2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.buffers.policy import Policy
from rcl.data.examples import Examples


@dataclass
class Ring(Policy):
    """Each task has its own equal run of slots, which holds its latest distinct images."""

    def setup(self) -> None:
        self.start = 0
        self.written = torch.zeros_like(self.buffer.count)

    def start_task(self, data: Examples, task: int, seen: Tensor) -> None:
        super().start_task(data, task, seen)
        if not self.per_class:
            self.limit = -(-self.limit * (task + 1) // self.task_count)
        self.start = len(self.buffer)
        self.limit = min(self.limit, self.start + len(data))
        self.written.zero_()

    def after_step(self, examples: Examples, task: int) -> None:
        if self.limit == self.start:  # there are fewer slots than tasks
            return
        filled = torch.arange(self.start, self.limit, device=self.buffer.device) < self.buffer.count
        held = (examples.ids[:, None] == self.buffer[self.start : self.limit].ids) & filled
        fresh = ~held.any(1)
        slots = self.start + (self.written + fresh.cumsum(0) - 1) % (self.limit - self.start)
        self.buffer.write(slots.masked_fill(~fresh, self.limit), examples, task, self.limit)
        self.written += fresh.sum()
