import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rcl.base.rules import check_range
from rcl.data.examples import Examples
from rcl.data.images.mapped import in_parts
from rcl.models.adapters import LoRA
from rcl.strategies.adapting import TaskwiseLoss


@dataclass
class InfLoRA(TaskwiseLoss):
    """InfLoRA (Liang and Li, 2024): low-rank updates that read nothing of the old tasks' inputs."""

    rank: int
    covered_share: float

    def setup(self) -> None:
        self.net.backbone.freeze()
        check_range("strategy.rank", self.rank, at_least=1, at_most=self.net.backbone.features)
        self.subspaces: list[Tensor] = []  # for each block, orthonormal columns

    @property
    def updates(self) -> Any:
        """The task's own: for each block, that of the keys and then that of the values."""
        return self.net.additions[-1].updates

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        self.net.additions.requires_grad_(False)
        self.net.add(LoRA, rank=self.rank, on=["k", "v"])
        moments = self.input_moments(data)
        self.subspaces = self.subspaces or [moment[:, :0].clone() for moment in moments]
        for block, (moment, subspace) in enumerate(zip(moments, self.subspaces, strict=True)):
            directions = torch.linalg.svd(outside(subspace, moment)).U[:, : self.rank]
            for update in self.updates[2 * block : 2 * block + 2]:
                update.down.requires_grad_(False).weight.copy_(directions.T / math.sqrt(3))

    def parameters(self) -> Iterable[Any]:
        return [*self.updates.parameters(), self.head_rows(self.new)]

    def end_task(self, data: Examples) -> None:
        share = self.covered_share + (1 - self.covered_share) * self.task / self.policy.task_count
        pairs = zip(self.subspaces, self.input_moments(data), strict=True)
        self.subspaces = [grown(subspace, moment, share) for subspace, moment in pairs]
        if self.task == 0:  # the authors' first subspace stops just short of the share
            self.subspaces = [each[:, : max(1, each.shape[1] - 1)] for each in self.subspaces]

    def input_moments(self, data: Examples) -> list[Tensor]:
        """For each block, the second moment of the tokens that its attention reads in training."""

        def add(moment: Tensor, _: Any, inputs: Any) -> None:
            tokens = inputs[0].flatten(0, -2).float()
            with torch.autocast(tokens.device.type, enabled=False):
                moment.addmm_(tokens.T, tokens, alpha=1 / len(data))

        moments = []
        with ExitStack() as hooks:
            for update in self.updates[::2]:
                moments.append(update.down.weight.new_zeros([update.down.in_features] * 2))
                hooks.enter_context(update.register_forward_pre_hook(partial(add, moments[-1])))
            hooks.enter_context(self.net.uncached())
            for images in in_parts(data.images, self.net.pass_size):
                self.net.embed(self.augment(images))
        return moments


def outside(subspace: Tensor, moment: Tensor) -> Tensor:
    return moment - subspace @ (subspace.T @ moment)


def grown(subspace: Tensor, moment: Tensor, share: float) -> Tensor:
    """By the fewest directions with which it covers this share of the squared singular values."""
    directions, values, _ = torch.linalg.svd(outside(subspace, moment))
    uncovered = values.square().flip(0).cumsum(0) / moment.square().sum()
    return torch.cat([subspace, directions[:, : int((uncovered > 1 - share).sum())]], dim=1)
