"""Balanced discriminant analysis: the model of all data at once, without a gradient step."""

from dataclasses import dataclass

from rcl.data.examples import Examples
from rcl.discriminant.incremental import IncrementalDiscriminant
from rcl.models.heads import HeadSpec
from rcl.strategies.analytic import random_backbone_remark
from rcl.strategies.base import Strategy


@dataclass
class BalancedDiscriminant(Strategy):
    """A linear discriminant on a frozen backbone, fitted anew from running sums after each task."""

    multilayer: bool = True
    shrinkage: float | None = None  # None: chosen from the training data

    def head(self) -> HeadSpec:
        return HeadSpec("linear", layers="several" if self.multilayer else "last")

    def remark(self) -> str | None:
        return None if self.discriminant.moments.images else random_backbone_remark(self.net)

    def setup(self) -> None:
        net = self.net
        self.discriminant = IncrementalDiscriminant(
            net.features, len(net.class_names), multi_label=net.multi_label
        )

    def withdraw(self, learned: Examples) -> None:
        self.discriminant.recognise(learned)

    def start_task(self, data: Examples) -> None:
        self.discriminant.add(data, self.net.embed, labelled=self.new)
        fit = self.discriminant.write(self.net.head, self.net.thresholds, self.shrinkage)
        self.chosen_shrinkage = fit and fit.shrinkage
