from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from rcl.data.examples import Examples
from rcl.models.prompts.pools import ExpertPool
from rcl.strategies.adapting import Prompting
from rcl.strategies.base import Losses


@dataclass
class DualPrompt(Prompting):
    """DualPrompt (Wang et al., 2022): general prefixes, and expert ones that a key picks."""

    length: int
    general_blocks: list[int]
    expert_blocks: list[int]
    key_weight: float

    def setup(self) -> None:
        super().setup()
        self.net.add(
            ExpertPool,
            tasks=self.policy.task_count,
            length=self.length,
            general=list(self.general_blocks),
            expert=list(self.expert_blocks),
        )

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        self.pool.task.fill_(self.task)
        if self.task > 0:
            self.pool.prompts[self.task] = self.pool.prompts[self.task - 1]

    def parameters(self) -> Iterable[Any]:
        own = torch.arange(len(self.pool.keys), device=self.new.device) == self.task
        experts = {"params": [self.pool.keys, self.pool.prompts], "rows": own}
        return [*self.pool.fixed.parameters(), experts, self.head_rows(self.new)]

    def key_losses(self) -> Losses:
        return {"keys": -self.key_weight * self.pool.match}
