from dataclasses import dataclass
from typing import cast

from rcl.data.examples import Batch, Examples
from rcl.models.heads import HeadSpec
from rcl.models.heads.fitted import ClassMeanHead
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.joined_replay import JoinedReplay


@dataclass
class ICaRL(JoinedReplay):
    """iCaRL (Rebuffi et al., 2017): distil over task and exemplars, and predict by class means."""

    has_teacher = True

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps("classification")

    def head(self) -> HeadSpec:
        return HeadSpec("class_means")

    def remark(self) -> str | None:
        if self.buffer.capacity >= len(self.net.class_names):
            return None
        return "There are fewer exemplars than classes, and iCaRL never predicts a class with none."

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs, labels = self.net(batch.images), batch.labels
        if self.task > 0:
            answers = self.teacher(batch.images).logits.sigmoid()
            labels = labels.only(~self.old).infer(self.old, answers)
        return {"classification": self.criterion(outputs.logits, labels)}, outputs

    def end_task(self, data: Examples) -> None:
        super().end_task(data)
        exemplars = self.buffer.stored
        head = cast(ClassMeanHead, self.net.head)
        head.fit_means(self.net.embed(exemplars.images), exemplars.labels.positive)
