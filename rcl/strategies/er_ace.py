from dataclasses import dataclass

import torch

from rcl.data.examples import Batch, Examples
from rcl.models.heads import HeadSpec
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class AsymmetricReplay(Replay):
    """ER-ACE (Caccia et al., 2022): new images do not push down the classes absent from them."""

    scale: float

    has_one_class = False

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def head(self) -> HeadSpec:
        return HeadSpec("cosine", temperature=1 / self.scale)

    def start_task(self, data: Examples) -> None:
        # A task's only class would have no rival, and so nothing to learn from.
        self.has_one_class = int(data.labels.positive.any(0).sum()) == 1

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        if self.task == 0:
            return {"stream": self.criterion(outputs.logits, batch.labels)}, outputs
        rivals = batch.labels.positive.any(0) | ~self.seen
        if self.has_one_class:
            rivals = torch.ones_like(rivals)
        replay = self.buffer.draw()
        return {
            "stream": self.criterion(outputs.logits, batch.labels.only(rivals)),
            "replay": self.criterion(self.net(replay.images).logits, replay.labels),
        }, outputs
