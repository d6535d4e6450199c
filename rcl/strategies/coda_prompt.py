from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.rules import check_range
from rcl.data.examples import Examples
from rcl.models.prompts.pools import ComponentPool
from rcl.strategies.adapting import Prompting


@dataclass
class CodaPrompt(Prompting):
    """CODA-Prompt (Smith et al., 2023): each task trains its own share of the components."""

    pool_size: int
    length: int
    blocks: list[int]

    def setup(self) -> None:
        super().setup()
        check_range("strategy.pool_size", self.pool_size, at_least=self.policy.task_count)
        blocks = list(self.blocks)
        self.net.add(ComponentPool, size=self.pool_size, length=self.length, blocks=blocks)

    @property
    def components(self) -> list[Tensor]:
        return [self.pool.keys, self.pool.attention, self.pool.prompts]

    def own_share(self) -> Tensor:
        share = self.pool_size // self.policy.task_count
        return torch.arange(self.pool_size, device=self.new.device) // share == self.task

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        own = self.own_share()
        self.pool.in_use |= own
        for parameter in self.components:
            for of_block in parameter.unbind(1):
                earlier = of_block[self.pool.in_use & ~own].flatten(1)
                fresh = orthogonal_rows(earlier, int(own.sum()))
                of_block[own] = fresh.view(-1, *of_block.shape[1:])

    def parameters(self) -> Iterable[Any]:
        return [{"params": self.components, "rows": self.own_share()}, self.head_rows(self.new)]


def orthogonal_rows(earlier: Tensor, count: int) -> Tensor:
    """Random unit rows, at right angles to the earlier ones and each other while there is room."""
    rows = F.normalize(torch.randn(count, earlier.shape[1], device=earlier.device))
    orthogonal = torch.linalg.qr(torch.cat([earlier, rows]).T).Q.T[len(earlier) :]
    return torch.cat([orthogonal, rows[len(orthogonal) :]])
