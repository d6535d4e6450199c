from dataclasses import dataclass

from rcl.data.examples import Batch
from rcl.losses.distillation import sigmoid_cross_entropy
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.er import ExperienceReplay


@dataclass
class DistilledReplay(ExperienceReplay):
    """Replay, and on the new images LwF's term for the old classes that they hide."""

    alpha: float

    has_teacher = True
    later_settings = ("alpha",)

    def plain_first_task(self) -> PlainSteps | None:
        return super().plain_first_task()

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        losses, outputs = super().losses(batch)
        if self.task > 0:
            losses["distillation"] = self.alpha * sigmoid_cross_entropy(
                outputs.logits[: len(batch.images)],
                self.teacher(batch.images).logits,
                self.old & ~batch.labels.known,
            )
        return losses, outputs
