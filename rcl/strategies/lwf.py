from dataclasses import dataclass

import torch

from rcl.data.examples import Batch, Examples
from rcl.losses.classification import CrossEntropy
from rcl.losses.distillation import softmax_divergence
from rcl.models.network import Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import Losses, Strategy


@dataclass
class LearningWithoutForgetting(Strategy):
    """LwF (Li and Hoiem, 2017): on new images, keep the teacher's answers about the old classes."""

    alpha: float
    temperature: float

    def setup(self) -> None:
        self.teacher = frozen_copy(self.net)

    def start_task(self, data: Examples) -> None:
        """Warm up the new classes' rows of the head. The other rows get no gradient."""
        if self.task == 0:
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
            losses["distillation"] = self.alpha * softmax_divergence(
                outputs.logits, self.teacher(batch.images).logits, self.old, self.temperature
            )
        return losses, outputs

    def end_task(self, data: Examples) -> None:
        self.teacher.load_state_dict(self.net.state_dict())
