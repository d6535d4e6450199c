"""The base of the long-tail field's methods that have a teacher."""

from dataclasses import dataclass

from rcl.data.examples import Batch, Examples
from rcl.losses.distillation import softmax_divergence
from rcl.models.network import Outputs
from rcl.strategies.base import Losses
from rcl.strategies.two_stage import TwoStage


@dataclass(kw_only=True)
class Distilling(TwoStage):
    """The teacher is the last task's network, without the multipliers of its second stage."""

    has_teacher = True

    def start_task(self, data: Examples) -> None:
        super().start_task(data)
        if self.lws:
            self.teacher.additions[0].scale.data.fill_(1)
        self.old_classes, self.seen_classes = int(self.old.sum()), int(self.seen.sum())
        self.new_classes = int(self.new.sum())


@dataclass(kw_only=True)
class LogitDistilling(Distilling):
    """Distillation weighs as much as the old classes' share of all classes (Wu et al., 2019)."""

    temperature: float

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs, share = self.net(batch.images), self.old_classes / self.seen_classes
        classification = self.criterion(outputs.logits, batch.labels.only(self.seen))
        losses = {"classification": (1 - share) * classification}
        if self.task > 0:
            targets = self.teacher(batch.images).logits
            divergence = softmax_divergence(outputs.logits, targets, self.old, self.temperature)
            losses["distillation"] = share * divergence
        return losses, outputs
