from dataclasses import dataclass

from rcl.data.examples import Batch
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class ExperienceReplay(Replay):
    """ER (Riemer et al., 2019): stream and replay in one pass, with one mean."""

    hidden: str

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps("classification") if self.hidden == "masked" else None

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, labels = self.with_replay(batch)
        outputs = self.net(images)
        labels = self.treat_hidden(labels, self.hidden)
        return {"classification": self.criterion(outputs.logits, labels)}, outputs
