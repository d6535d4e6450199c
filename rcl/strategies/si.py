from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.models.gradients import flatten, unflatten
from rcl.models.network import Outputs
from rcl.strategies.base import Strategy


@dataclass
class SynapticIntelligence(Strategy):
    """SI (Zenke, Poole and Ganguli, 2017): hold each weight by how much loss its path removed."""

    c: float
    xi: float

    later_settings = ("c", "xi")

    def setup(self) -> None:
        self.anchor = self.weights()
        self.importance, self.path = torch.zeros_like(self.anchor), torch.zeros_like(self.anchor)

    def weights(self) -> Tensor:
        return flatten(parameter.detach() for parameter in self.parameters())

    def step(self, batch: Batch) -> Outputs:
        losses, outputs = self.losses(batch)
        gradient = self.gradient(losses)
        update = own = flatten(gradient)
        if self.task > 0:
            drift = flatten(self.parameters()) - self.anchor
            penalty = self.c * (self.importance @ drift.square())
            update = own + flatten(self.gradient({"penalty": penalty}))
        before = self.weights()
        self.apply(unflatten(update.clamp(-1, 1), gradient))
        self.path -= own * (self.weights() - before)
        return outputs

    def end_task(self, data: Examples) -> None:
        weights = self.weights()
        self.importance += self.path / ((weights - self.anchor).square() + self.xi)
        self.anchor = weights
        self.path.zero_()
