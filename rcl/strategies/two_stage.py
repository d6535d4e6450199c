"""The bases of the long-tail field's methods, with the second stage that each can switch on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from rcl.data.examples import Batch, Examples
from rcl.data.samplers import ClassBalancedSampler
from rcl.losses.distillation import softmax_divergence
from rcl.models.growth import ClassScales
from rcl.models.network import Outputs
from rcl.strategies.base import Losses
from rcl.strategies.joined_replay import JoinedReplay
from rcl.strategies.stage import Stage

IMAGES_IN_A_ROW = 4  # of one class
SCALES_LR_FACTOR = 0.1


def head_stage_settings(epochs: int, lr: float) -> dict[str, Any]:
    optimizer = {"optimizer": "sgd", "momentum": 0.9, "schedule": "cosine", "warmup_epochs": 0}
    return {"epochs": epochs, "lr": lr, **optimizer}


@dataclass(kw_only=True)
class TwoStage(JoinedReplay):
    """Learnable weight scaling (Kang et al., 2020), as Liu et al. (2022) use it after each task.

    On a frozen backbone and evenly sampled classes, it trains the newest rows of the head and a
    multiplier for each class's logit.
    """

    lws: bool = False
    lws_epochs: int = 30
    lws_lr: float = 0.1
    lws_alone_up_to: int = 0  # images per class, in a later task that then gets no other stage

    when_checked: ClassVar = {"lws_epochs": 2}

    def setup(self) -> None:
        if self.lws:
            self.net.add(ClassScales).shift.requires_grad_(False)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        if self.lws:
            self.net.additions[0].scale.fill_(1)

    def parameters(self) -> Iterable[Any]:
        return [*self.net.backbone.parameters(), self.head_rows(self.seen)]

    def own_stages(self, data: Examples) -> Sequence[Stage]:
        return [Stage()]

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        if not self.lws:
            return self.own_stages(data)
        scaling = Stage(
            "lws",
            sampler=ClassBalancedSampler(IMAGES_IN_A_ROW),
            parameters=self.scaling_parameters,
            losses=self.seen_class_losses,
            settings=head_stage_settings(self.lws_epochs, self.lws_lr),
            eval_mode=True,
        )
        images_per_class = (len(data) - len(self.buffer)) / int(self.new.sum())
        if self.task > 0 and images_per_class <= self.lws_alone_up_to:
            return [scaling]
        return [*self.own_stages(data), scaling]

    def scaling_parameters(self) -> list[dict[str, Any]]:
        scales, lr = self.net.additions[0].scale, SCALES_LR_FACTOR * self.lws_lr
        return [self.head_rows(self.new), {"params": [scales], "lr": lr, "name": "scales"}]

    def seen_class_losses(self, batch: Batch) -> Losses:
        logits = self.net(batch.images).logits
        return {"classification": self.criterion(logits, batch.labels.only(self.seen))}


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
