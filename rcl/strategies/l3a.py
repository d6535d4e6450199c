from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from rcl.data.examples import Batch, Examples
from rcl.models.network import Outputs
from rcl.strategies.analytic import Analytic
from rcl.strategies.base import Losses
from rcl.strategies.stage import Stage


@dataclass
class L3A(Analytic):
    """L3A (Zhang et al., 2025): a weighted ridge regression, with pseudo-labels for old classes."""

    pseudo_threshold: float

    def setup(self) -> None:
        super().setup()
        # Only the first task's fine-tuning uses it.
        self.linear = nn.Linear(self.net.features, len(self.counts)).to(self.new.device)

    def parameters(self) -> Iterable[Any]:
        return [*self.net.backbone.parameters(), *self.linear.parameters()]

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        fine_tunes = self.task == 0 and not self.net.backbone_spec.frozen
        return [Stage(takes_steps=fine_tunes, end=lambda: self.fit_readout(data))]

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        labels = batch.labels.only(self.new)
        return {"classification": self.criterion(self.linear(outputs.features), labels)}, outputs

    def fit_readout(self, data: Examples) -> None:
        """At the stage's end, so that the thresholds are fitted to its result."""
        features = self.net.embed(data.images)
        guesses = self.net.head.readout(features).sigmoid() > self.pseudo_threshold
        targets = data.labels.infer(self.old, guesses.float()).values
        self.counts += data.labels.values.sum(0)
        present = self.counts > 0
        class_weights = self.counts.clamp_min(1).rsqrt() * present
        class_weights /= class_weights[present].mean()
        # An image that shows no class has no class's weight, and gets the average one.
        positives = targets.sum(1)
        weights = (targets @ class_weights / positives).where(positives > 0, 1)
        self.regress(features, targets, weights.nan_to_num(1))
