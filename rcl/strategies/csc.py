from dataclasses import dataclass
from typing import ClassVar

from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.losses.distillation import sigmoid_cross_entropy
from rcl.models.method_additions.class_graph import ClassGraph
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, Strategy


@dataclass
class ConfidenceSelfCalibration(Strategy):
    """CSC (Du et al., 2024): a graph over the classes, distillation, and a reward for entropy."""

    width: int
    new_share: float
    entropy_weight: float

    has_teacher = True
    when_checked: ClassVar = {"width": 16}

    def setup(self) -> None:
        self.net.add(ClassGraph, width=self.width)

    def start_task(self, data: Examples) -> None:
        self.net.additions[0].seen.copy_(self.seen)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        with self.net.uncompiled():
            outputs = self.net(batch.images)
        logits, labels = outputs.logits, batch.labels.only(self.new)
        if self.task == 0:
            return {"classification": self.criterion(logits, labels)}, outputs
        distillation = sigmoid_cross_entropy(logits, self.teacher(batch.images).logits, self.old)
        confidence = (logits.sigmoid() * F.logsigmoid(logits) * self.seen).sum(1).mean()
        return {
            "classification": self.new_share * self.criterion(logits, labels),
            "distillation": (1 - self.new_share) * distillation,
            "entropy": self.entropy_weight * confidence,
        }, outputs
