from collections.abc import Sequence
from dataclasses import dataclass

import torch

from rcl.data.examples import Examples
from rcl.strategies.base import Strategy
from rcl.strategies.stage import Stage
from rcl.strategies.two_stage import LogitDistilling


@dataclass(kw_only=True)
class WeightAligning(LogitDistilling):
    """WA (Zhao et al., 2020): after each task, the new rows get the old rows' mean length."""

    def own_stages(self, data: Examples) -> Sequence[Stage]:
        return [Stage(end=lambda: align_weights(self))]


@torch.no_grad()
def align_weights(strategy: Strategy) -> None:
    if strategy.old.any():
        weight = strategy.net.head.weight
        lengths = weight.norm(dim=1)
        weight[strategy.new] *= lengths[strategy.old].mean() / lengths[strategy.new].mean()
