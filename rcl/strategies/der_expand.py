from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.losses.classification import MASKED_LOGIT
from rcl.models.backbones.base import Backbone
from rcl.models.growth import ExtraBackbone
from rcl.models.network import Outputs
from rcl.strategies.base import Losses
from rcl.strategies.stage import Stage
from rcl.strategies.two_stage import TwoStage
from rcl.strategies.wa import align_weights


@dataclass(kw_only=True)
class ExpandingRepresentation(TwoStage):
    """DER (Yan et al., 2021), without pruning: each task adds a backbone and freezes the others."""

    auxiliary_weight: float

    @property
    def backbones(self) -> list[Backbone]:
        return [module for module in self.net.modules() if isinstance(module, Backbone)]

    def setup(self) -> None:
        super().setup()
        # Its first output stands for all old classes.
        outputs = 1 + len(self.net.class_names)
        self.auxiliary = nn.Linear(self.net.backbone.features, outputs).to(self.new.device)

    def start_task(self, data: Examples) -> None:
        super().start_task(data)
        if self.task > 0:
            self.backbones[-1].freeze()
            self.net.add(ExtraBackbone)
            self.auxiliary.reset_parameters()

    def parameters(self) -> Iterable[Any]:
        newest = self.backbones[-1]
        return [*newest.parameters(), *self.auxiliary.parameters(), self.head_rows(self.seen)]

    def own_stages(self, data: Examples) -> Sequence[Stage]:
        return [Stage(end=lambda: align_weights(self))]

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        losses = {"classification": self.criterion(outputs.logits, batch.labels.only(self.seen))}
        if self.task > 0:
            classes = batch.labels.class_indices
            logits = self.auxiliary(outputs.features[:, -self.auxiliary.in_features :])
            logits = logits.masked_fill(F.pad(~self.new, (1, 0)), MASKED_LOGIT)
            targets = torch.where(self.new[classes], classes + 1, 0)
            losses["auxiliary"] = self.auxiliary_weight * F.cross_entropy(logits, targets)
        return losses, outputs
