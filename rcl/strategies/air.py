from dataclasses import dataclass

from rcl.data.examples import Examples
from rcl.strategies.analytic import Analytic


@dataclass
class AIR(Analytic):
    """The analytic imbalance rectifier (Fang et al., 2024): every class weighs the same."""

    def start_task(self, data: Examples) -> None:
        targets = data.labels.values
        self.counts += targets.sum(0)
        weights = 1 / self.counts[data.labels.class_indices]
        mean_weight = float((1 / self.counts[self.counts > 0]).mean())
        self.regress(self.net.embed(data.images), targets, weights, mean_weight)
