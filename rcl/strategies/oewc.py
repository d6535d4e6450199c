from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.losses.classification import CrossEntropy
from rcl.models.gradients import flatten, image_gradients
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps, Strategy


@dataclass
class OnlineEWC(Strategy):
    """Online EWC (Schwarz et al., 2018): hold each weight by its running Fisher information."""

    strength: float
    gamma: float

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def setup(self) -> None:
        self.anchor = flatten(self.parameters()).detach()
        self.fisher = torch.zeros_like(self.anchor)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        losses, outputs = super().losses(batch)
        if self.task > 0:
            drift = flatten(self.parameters()) - self.anchor
            losses["penalty"] = self.strength * (self.fisher @ drift.square())
        return losses, outputs

    def end_task(self, data: Examples) -> None:
        self.fisher = self.gamma * self.fisher + self.task_fisher(data)
        self.anchor = flatten(self.parameters()).detach()

    def task_fisher(self, data: Examples) -> Tensor:
        """The mean squared gradient of log p(y), each image's weighted by its p(y)."""
        likelihoods = (self.net.score(data.images).softmax(1) * data.labels.values).sum(1)
        fisher, done = torch.zeros_like(self.fisher), 0
        for gradients in image_gradients(self.net, data, CrossEntropy()):
            fisher += likelihoods[done : done + len(gradients)] @ gradients.square_()
            done += len(gradients)
        return fisher / len(data)
