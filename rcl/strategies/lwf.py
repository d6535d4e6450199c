from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.losses.classification import CrossEntropy
from rcl.losses.distillation import sigmoid_cross_entropy, softmax_divergence
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps, Strategy


@dataclass
class LearningWithoutForgetting(Strategy):
    """LwF (Li and Hoiem, 2017): on new images, keep the teacher's answers about the old classes."""

    alpha: float
    temperature: float

    has_teacher = True

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps(only_seen=True)

    def start_task(self, data: Examples) -> None:
        """Warm up the new classes' rows of the head. The other rows get no gradient."""
        if self.task == 0 or self.net.multi_label:
            return
        features, labels = self.net.embed(data.images), data.labels.only(self.new)
        optimizer = torch.optim.SGD(self.net.head.parameters(), self.settings.lr)
        for _ in range(self.settings.epochs):
            order = torch.randperm(len(data), device=features.device)
            for rows in order.split(self.settings.batch_size):
                CrossEntropy()(self.net.head(features[rows]), labels[rows]).backward()
                optimizer.step()
                optimizer.zero_grad()

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        losses = {"stream": self.criterion(outputs.logits, batch.labels.only(self.seen))}
        if self.task > 0:
            losses["distillation"] = self.alpha * self.distillation(batch, outputs.logits)
        return losses, outputs

    def distillation(self, batch: Batch, logits: Tensor) -> Tensor:
        answers, temperature = self.teacher(batch.images).logits, self.temperature
        if not self.net.multi_label:
            return softmax_divergence(logits, answers, self.old, temperature)
        hidden = self.old & ~batch.labels.known
        return sigmoid_cross_entropy(logits / temperature, answers / temperature, hidden)
