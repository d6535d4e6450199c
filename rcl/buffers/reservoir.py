"""Reservoir sampling (Vitter, 1985)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.buffers.policy import Policy
from rcl.data.examples import Examples


@dataclass(kw_only=True)
class Reservoir(Policy):
    """Every offer is equally likely to be kept.

    Each image of each step is an offer, so duplicates occur and replay starts in the first task.
    With `once`, a task's images are offered a single time, when it ends.
    """

    once: bool

    @property
    def stores_in_steps(self) -> bool:
        return not self.once or type(self).after_step is not Reservoir.after_step

    def setup(self) -> None:
        self.offers = torch.zeros_like(self.buffer.count)

    def after_step(self, examples: Examples, task: int) -> None:
        if not self.once:
            self.offer(examples, task)

    def end_task(self, data: Examples, task: int, seen: Tensor) -> None:
        if self.once:
            self.offer(data, task)

    def offer(self, examples: Examples, task: int) -> None:
        device = self.buffer.device
        offers = self.offers + torch.arange(1, len(examples) + 1, device=device)
        slots = torch.randint(2**62, offers.shape, device=device) % offers
        self.buffer.write(slots, examples, task, self.limit)
        self.offers += len(examples)
