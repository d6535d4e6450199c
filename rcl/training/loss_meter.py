"""Adds up named loss terms on the device, so that a step never waits to log."""

import torch
from torch import Tensor

from rcl.base.errors import DivergedError
from rcl.strategies.base import Losses


class LossMeter:
    def __init__(self) -> None:
        self.totals: dict[str, Tensor] = {}  # each term's [sum, steps, steps that were not finite]

    def add(self, losses: Losses) -> None:
        for name, loss in losses.items():
            value = loss.detach().float().reshape(())
            if name not in self.totals:
                self.totals[name] = value.new_zeros(3)
            not_finite = (value - value).isnan()  # in two launches, where isfinite takes five
            self.totals[name] += torch.stack([value, torch.ones_like(value), not_finite])

    def check(self, task: int) -> None:
        """Name the term that has been non-finite for longest: it took the others with it."""
        faults = {name: total[2].item() for name, total in self.totals.items()}
        if any(faults.values()):
            raise DivergedError(
                f"The loss term '{max(faults, key=faults.__getitem__)}' is not finite in task "
                f"{task + 1}. Lower lr, or that term's weight."
            )

    def drain(self) -> dict[str, float]:
        """Each term's mean since the last call."""
        means = {}
        for name, total in self.totals.items():
            summed, steps, _ = total.tolist()
            if steps:
                means[name] = summed / steps
            total.zero_()
        return means
