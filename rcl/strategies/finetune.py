from dataclasses import dataclass

from rcl.data.examples import Batch
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps, Strategy


@dataclass
class Finetune(Strategy):
    """Train on the stream alone: the lower bound."""

    hidden: str

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps() if self.hidden == "masked" else None

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        labels = self.treat_hidden(batch.labels, self.hidden)
        return {"stream": self.criterion(outputs.logits, labels)}, outputs
