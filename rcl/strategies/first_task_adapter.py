"""The base of the methods that adapt a transformer on the first task, and then freeze it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rcl.data.examples import Batch, Examples
from rcl.models.adapters import Adapter
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, Strategy
from rcl.strategies.stage import Stage


@dataclass
class FirstTaskAdapter(Strategy):
    """The adapters train under a cosine head (Zhou et al., 2023). `end_task` does the rest."""

    adapter_width: int

    def setup(self) -> None:
        self.net.backbone.freeze()
        self.net.add(Adapter, width=self.adapter_width, dropout=0.1, before_norm=True)

    def parameters(self) -> Iterable[Any]:
        return [*self.net.additions.parameters(), *self.net.head.parameters()]

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        return [Stage(takes_steps=self.task == 0)]

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        labels = batch.labels.only(self.new)
        return {"classification": self.criterion(outputs.logits, labels)}, outputs
