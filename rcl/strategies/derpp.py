from dataclasses import dataclass, field

import torch
from torch.nn.functional import mse_loss

from rcl.data.examples import Batch
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.der import DarkReplay


@dataclass
class DarkReplayPlus(DarkReplay):
    """DER++ (Buzzega et al., 2020): DER and, on a second draw, the stored labels.

    With `one_draw`, one replay batch serves both terms and shares the stream's pass.
    """

    beta: float
    one_draw: bool = field(default=False, kw_only=True)

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        if not (self.one_draw and self.buffer):
            return super().losses(batch)
        replay = self.buffer.draw()
        outputs = self.net(torch.cat([batch.images, replay.images]))
        stream, replayed = outputs.logits.split([len(batch.images), len(replay.images)])
        return {
            "stream": self.criterion(stream, batch.labels),
            "logits": self.alpha * mse_loss(replayed, replay.logits),
            "labels": self.beta * self.criterion(replayed, replay.labels),
        }, outputs

    def replay_losses(self) -> Losses:
        losses, replay = super().replay_losses(), self.buffer.draw()
        labels = self.criterion(self.net(replay.images).logits, replay.labels)
        return losses | {"labels": self.beta * labels}
