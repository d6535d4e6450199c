"""The bases of the methods that adapt a pretrained transformer, and store no image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rcl.data.examples import Batch, Examples
from rcl.models.adapters import Adapter
from rcl.models.method_additions.centre_crop import CentreCrop
from rcl.models.network import Outputs
from rcl.strategies.base import Context, Losses, Strategy
from rcl.strategies.stage import Stage


@dataclass
class TaskwiseLoss(Strategy):
    """The loss spans the task's own classes, so no step pushes an old class down."""

    test_crop: float | None = field(default=None, kw_only=True)

    def attach(self, context: Context) -> None:
        super().attach(context)
        if self.net.head_spec.kind == "linear":  # a random start would outweigh a few steps
            for parameter in self.net.head.parameters():
                parameter.detach().zero_()
        if self.test_crop:
            self.net.add(CentreCrop, share=self.test_crop)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs, labels = self.net(batch.images), batch.labels.only(self.new)
        return {"classification": self.criterion(outputs.logits, labels)}, outputs


@dataclass
class Prompting(TaskwiseLoss):
    """A subclass adds its pool in `setup`."""

    @property
    def pool(self) -> Any:
        return self.net.additions[0]

    def setup(self) -> None:
        self.net.backbone.freeze()

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        with self.net.uncompiled():
            losses, outputs = super().losses(batch)
        return losses | self.key_losses(), outputs

    def key_losses(self) -> Losses:
        return {}


@dataclass
class FirstTaskAdapter(TaskwiseLoss):
    """The adapters train under a cosine head (Zhou et al., 2023). `end_task` does the rest."""

    adapter_width: int

    def setup(self) -> None:
        self.net.backbone.freeze()
        self.net.add(Adapter, width=self.adapter_width, dropout=0.1, before_norm=True)

    def parameters(self) -> Iterable[Any]:
        return [*self.net.additions.parameters(), *self.net.head.parameters()]

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        return [Stage(takes_steps=self.task == 0)]
