from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.data.examples import Batch, Examples
from rcl.data.images.mapped import Images
from rcl.models.backbones import ARCHITECTURES
from rcl.models.network import Outputs
from rcl.models.progressive import Columns
from rcl.strategies.base import Losses, Strategy


@dataclass
class ProgressiveNetworks(Strategy):
    """PNN (Rusu et al., 2016): a new column for each task, which reads from the frozen ones."""

    needs_task = True

    def setup(self) -> None:
        if self.net.backbone_spec.architecture not in ARCHITECTURES:
            raise UserError("PNN trains each column from scratch. Use backbone=resnet18.")
        self.columns = Columns(self.net)

    def start_task(self, data: Examples) -> None:
        if self.task > 0:
            self.columns.grow()
            for module in self.net.modules():
                if reset := getattr(module, "reset_parameters", None):
                    reset()

    def parameters(self) -> Iterable[nn.Parameter]:
        return [*self.net.parameters(), *self.columns.adapters[-1].parameters()]

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.columns(batch.images, self.task)
        return {"stream": self.criterion(outputs.logits, batch.labels)}, outputs

    def predict(self, images: Images, task: int | None = None) -> Tensor:
        return torch.cat([part.logits for part in self.passes(images, task)])

    def embed(self, images: Images) -> Tensor:
        return torch.cat([part.features for part in self.passes(images, self.task)])

    def passes(self, images: Images, task: int | None) -> Iterable[Outputs]:
        with self.net.evaluating(), torch.no_grad():
            yield from (self.columns(part, task) for part in images.split(self.net.pass_size))
