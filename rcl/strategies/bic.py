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
    """BiC (Wu et al., 2019): correct the new logits on a few held-out images of every class.

    These never train the network. They are each class's last images, in the buffer too.
    """

    bias_epochs: int
    bias_lr: float

    when_checked: ClassVar = {"bias_epochs": 2, "lws_epochs": 2}

    def own_stages(self, data: Examples) -> Sequence[Stage]:
        held_out = self.held_out(data)
        training = Stage(data=lambda data: data[rows_where(~held_out)])
        if self.task == 0 or not held_out.any():
            return [training]
        constant = {"schedule": "constant", "weight_decay": 0}
        correction = Stage(
            "bias",
            data=lambda data: data[rows_where(held_out)],
            parameters=lambda: self.net.additions[-1].parameters(),
            losses=self.correction_losses,
            settings=head_stage_settings(self.bias_epochs, self.bias_lr) | constant,
            eval_mode=True,
            start=self.add_correction,
        )
        return [training, correction]

    @property
    def quota(self) -> int:
        """Of held-out images for each class. It leaves the class an exemplar to train on."""
        share = self.policy.limit // self.seen_classes
        return math.ceil(HELD_OUT_SHARE * share) if share > 1 else 0

    def held_out(self, data: Examples) -> Tensor:
        positive = data.labels.positive
        trained = (positive.sum(0) - self.quota).clamp_min(1)
        return (positive & (positive.cumsum(0) > trained)).any(1)

    def end_task(self, data: Examples) -> None:
        """The policy deals the room that the held-out images leave."""
        policy, held_out, quota = self.policy, self.held_out(data), self.quota
        limit, per_class, kept = policy.limit, policy.per_class, data[rows_where(held_out)]
        policy.limit, policy.per_class = limit - len(kept), per_class and per_class - quota
        self.buffer.keep(rows_where(~held_out[len(data) - len(self.buffer) :]))
        super().end_task(data[rows_where(~held_out)])
        policy.limit, policy.per_class = limit, per_class
        if len(kept):
            self.buffer.append(kept, self.task)

    def add_correction(self) -> None:
        self.net.add(BiasCorrection, classes=rows_where(self.new).tolist())

    def correction_losses(self, batch: Batch) -> Losses:
        penalty = SHIFT_PENALTY * self.net.additions[-1].shift.square()
        return self.seen_class_losses(batch) | {"shift": penalty}


def rows_where(mask: Tensor) -> Tensor:
    return torch.nonzero(mask).flatten()
