from dataclasses import dataclass, field

import torch
from torch.nn.functional import mse_loss

from rcl.data.examples import Batch, Examples
from rcl.losses.classification import MASKED_LOGIT
from rcl.losses.distillation import sigmoid_cross_entropy
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class DarkReplay(Replay):
    """DER (Buzzega et al., 2020): hold replayed images to the logits that they were stored with.

    With `hidden`, a multi-label stream gets the RCLP paper's form: one pass, in which the stored
    probabilities are the targets of BCE.
    """

    alpha: float
    hidden: str | None = field(default=None, kw_only=True)

    stores_logits = True

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def replay_losses(self) -> Losses:
        replay = self.buffer.draw()
        return {"logits": self.alpha * mse_loss(self.net(replay.images).logits, replay.logits)}

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        if not (self.hidden and self.net.multi_label and self.buffer):
            return super().losses(batch)
        replay, count = self.buffer.draw(), len(batch.images)
        outputs = self.net(torch.cat([batch.images, replay.images]))
        stream = self.criterion(
            outputs.logits[:count], self.treat_hidden(batch.labels, self.hidden)
        )
        cells = self.seen & ((replay.logits > MASKED_LOGIT) | (self.hidden == "negative"))
        memory = sigmoid_cross_entropy(outputs.logits[count:], replay.logits, cells)
        return {"stream": stream / 2, "probabilities": self.alpha * memory / 2}, outputs

    def end_task(self, data: Examples) -> None:
        super().end_task(data)
        if self.hidden and self.net.multi_label:  # an output that was never trained says nothing
            untrained = (self.buffer.tasks == self.task)[:, None] & ~self.seen
            self.buffer.columns["logits"][: len(self.buffer)].masked_fill_(untrained, MASKED_LOGIT)
