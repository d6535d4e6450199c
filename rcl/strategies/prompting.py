"""The base of the methods that learn prompts for a frozen transformer, and store no image."""

from dataclasses import dataclass
from typing import Any

from rcl.data.examples import Batch
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, Strategy


@dataclass
class Prompting(Strategy):
    """A subclass adds its pool in `setup`. The loss spans the task's own classes."""

    @property
    def pool(self) -> Any:
        return self.net.additions[0]

    def setup(self) -> None:
        self.net.backbone.freeze()

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        with self.net.uncompiled():
            outputs = self.net(batch.images)
        classification = self.criterion(outputs.logits, batch.labels.only(self.new))
        return {"classification": classification} | self.key_losses(), outputs

    def key_losses(self) -> Losses:
        return {}
