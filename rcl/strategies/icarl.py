from dataclasses import dataclass
from typing import cast

import torch

from rcl.data.examples import Batch, Examples
from rcl.models.heads import ClassMeanHead, HeadSpec
from rcl.models.network import Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class ICaRL(Replay):
    """iCaRL (Rebuffi et al., 2017): distil over task and exemplars, and predict by class means."""

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps("classification")

    def head(self) -> HeadSpec:
        return HeadSpec("class_means")

    def remark(self) -> str | None:
        if self.buffer.capacity >= len(self.net.class_names):
            return None
        return "There are fewer slots than classes, and iCaRL never predicts a class without one."

    def setup(self) -> None:
        self.teacher = frozen_copy(self.net)

    def training_data(self, data: Examples) -> Examples:
        return Examples.cat(data, self.buffer.stored)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs, labels = self.net(batch.images), batch.labels
        if self.task > 0:
            answers = self.teacher(batch.images).logits.sigmoid()
            labels = labels.only(~self.old).infer(self.old, answers)
        return {"classification": self.criterion(outputs.logits, labels)}, outputs

    def after_step(self, batch: Batch, outputs: Outputs) -> None:
        """The exemplars are among the task's data, so the buffer must stand still until its end."""

    def end_task(self, data: Examples) -> None:
        new = data[: len(data) - len(self.buffer)]
        if self.policy.stores_in_steps:
            order = torch.randperm(len(new), device=new.ids.device)
            for rows in order.split(self.settings.batch_size):
                self.policy.after_step(new[rows].loaded(), self.task)
        super().end_task(new)
        exemplars = self.buffer.stored
        head = cast(ClassMeanHead, self.net.head)
        head.fit_means(self.net.embed(exemplars.images), exemplars.labels.positive)
        self.teacher.load_state_dict(self.net.state_dict())
