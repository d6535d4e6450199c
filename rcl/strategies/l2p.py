from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rcl.base.rules import check_range
from rcl.models.prompts.pools import TokenPool
from rcl.strategies.adapting import Prompting
from rcl.strategies.base import Losses


@dataclass
class L2P(Prompting):
    """Learning to prompt (Wang et al., 2022): all tasks share one pool of keyed prompts."""

    pool_size: int
    length: int
    chosen: int
    key_weight: float

    def setup(self) -> None:
        super().setup()
        check_range("strategy.chosen", self.chosen, at_least=1, at_most=self.pool_size)
        self.net.add(TokenPool, size=self.pool_size, length=self.length, chosen=self.chosen)

    def parameters(self) -> Iterable[Any]:
        return [self.pool.keys, self.pool.prompts, self.head_rows(self.new)]

    def key_losses(self) -> Losses:
        return {"keys": -self.key_weight * self.pool.match}
