from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.models.gradients import flatten, unflatten
from rcl.models.network import Outputs
from rcl.strategies.base import PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class AveragedGEM(Replay):
    """A-GEM (Chaudhry et al., 2019): take no step that opposes one replay batch's gradient."""

    reference: str

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def start_task(self, data: Examples) -> None:
        self.first_slots = len(self.buffer) if self.reference == "earlier_tasks" else None

    def step(self, batch: Batch) -> Outputs:
        losses, outputs = self.losses(batch)
        gradient = self.gradient(losses)
        if self.buffer and self.first_slots != 0:
            replay = self.buffer.draw(self.first_slots)
            loss = self.criterion(self.net(replay.images).logits, replay.labels)
            reference = flatten(self.gradient({"memory": loss}))
            gradient = unflatten(without_conflict(flatten(gradient), reference), gradient)
        self.apply(gradient)
        return outputs


def without_conflict(gradient: Tensor, reference: Tensor) -> Tensor:
    """g - (g.r / r.r) r where g.r < 0, and otherwise g."""
    length = (reference @ reference).clamp_min(torch.finfo(reference.dtype).tiny)
    return gradient - (gradient @ reference).clamp_max(0) / length * reference
