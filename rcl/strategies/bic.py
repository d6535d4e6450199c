import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.models.growth import BiasCorrection
from rcl.strategies.base import Losses
from rcl.strategies.stage import Stage
from rcl.strategies.two_stage import LogitDistilling, head_stage_settings

HELD_OUT_SHARE = 0.1  # of a class's exemplars
SHIFT_PENALTY = 0.05


@dataclass(kw_only=True)
class BiC(LogitDistilling):
    """BiC (Wu et al., 2019): correct the new logits on a few held-out images of every class."""

    bias_epochs: int
    bias_lr: float

    when_checked: ClassVar = {"bias_epochs": 2, "lws_epochs": 2}

    def own_stages(self, data: Examples) -> Sequence[Stage]:
        if self.task == 0:
            return [Stage()]
        held_out, is_only = self.held_out(data)
        correction = Stage(
            "bias",
            data=lambda data: data[held_out.nonzero().flatten()],
            parameters=lambda: self.net.additions[-1].parameters(),
            losses=self.correction_losses,
            settings=head_stage_settings(self.bias_epochs, self.bias_lr) | {"weight_decay": 0},
            eval_mode=True,
            start=self.add_correction,
        )
        return [
            Stage(data=lambda data: data[(~held_out | is_only).nonzero().flatten()]),
            correction,
        ]

    def held_out(self, data: Examples) -> tuple[Tensor, Tensor]:
        """Each class's last images, and those that are their class's only one and so train too."""
        positive = data.labels.positive
        sizes = positive.sum(0)
        wanted = math.ceil(HELD_OUT_SHARE * self.policy.limit / self.seen_classes)
        kept = sizes - (sizes - 1).clamp(1, wanted)
        return (positive & (positive.cumsum(0) > kept)).any(1), (positive & (sizes == 1)).any(1)

    def add_correction(self) -> None:
        self.net.add(BiasCorrection, classes=torch.nonzero(self.new).flatten().tolist())

    def correction_losses(self, batch: Batch) -> Losses:
        penalty = SHIFT_PENALTY * self.net.additions[-1].shift.square()
        return self.seen_class_losses(batch) | {"shift": penalty}
