"""The base of the strategies that keep a buffer."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.models.network import Outputs
from rcl.strategies.base import Context, Losses, Strategy


@dataclass
class Replay(Strategy):
    """Shows the stream to the buffer's policy, and adds `replay_losses` to the stream's loss."""

    def attach(self, context: Context) -> None:
        if not context.buffer.capacity:
            raise UserError(f"{type(self).__name__} replays images. Give it a buffer with a size.")
        super().attach(context)

    def replay_losses(self) -> Losses:
        """Called only once the buffer holds something."""
        return {}

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        losses, outputs = super().losses(batch)
        return losses | (self.replay_losses() if self.buffer else {}), outputs

    def with_replay(self, batch: Batch) -> tuple[Tensor, Labels]:
        """The batch followed by a replay batch, for methods that make one pass."""
        if not self.buffer:
            return batch.images, batch.labels
        replay = self.buffer.draw()
        return torch.cat([batch.images, replay.images]), Labels.cat(batch.labels, replay.labels)

    def after_step(self, batch: Batch, outputs: Outputs) -> None:
        # A single pass has the replayed images' outputs behind the stream's.
        logits = outputs.logits[: len(batch.images)]
        self.policy.after_step(replace(batch.source, logits=logits), self.task)

    def end_task(self, data: Examples) -> None:
        self.policy.end_task(data, self.task, self.seen)
