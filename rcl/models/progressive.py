"""The frozen columns of a progressive network, and the adapters that tap them."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from rcl.models.network import Network, Outputs
from rcl.models.teacher import frozen_copy

PROBE_SIDE = 32

Trail = list[Tensor]  # what a column feeds into its stages from the second on, and into its head


class Columns(nn.Module):
    """Column i is `frozen[i]`, or the live network when there are only i frozen ones."""

    def __init__(self, live: Network) -> None:
        super().__init__()
        self._live = (live,)  # in a tuple, so that it is neither saved nor frozen with this module
        self.frozen = nn.ModuleList()
        self.adapters = nn.ModuleList([nn.ModuleList()])

    def grow(self) -> None:
        """Freeze a copy of the live column, and give its successor adapters."""
        (live,) = self._live
        self.frozen.append(frozen_copy(live))
        self.adapters.requires_grad_(False)
        self.adapters.append(lateral_adapters(live, sources=len(self.frozen)))

    def forward(self, images: Tensor, column: int) -> Outputs:
        trails: list[Trail] = []
        nets: list[Any] = [*self.frozen, *self._live]
        for net, adapters in zip(nets[: column + 1], self.adapters, strict=False):
            outputs, trail = run_column(net, adapters, images, trails)
            trails.append(trail)
        return outputs

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        while f"frozen.{len(self.frozen)}.thresholds" in state_dict:
            self.grow()
        return super().load_state_dict(state_dict, *args, **options)


def run_column(
    net: Network, adapters: Any, images: Tensor, earlier: Sequence[Trail]
) -> tuple[Outputs, Trail]:
    def lateral(depth: int) -> Tensor:
        return adapters[depth](torch.cat([trail[depth] for trail in earlier], dim=1))

    first, *later = net.backbone.stages
    with net.autocast():
        maps = [first(net.normalised(images))]
        for depth, stage in enumerate(later):
            own = stage(maps[-1])
            maps.append((own + lateral(depth)).relu() if earlier else own)
        features = net.backbone.pool(maps[-1]).flatten(1).float()
    logits = net.head(features) + (lateral(len(later)) if earlier else 0)
    return Outputs(logits, features, maps[net.backbone.middle_depth - 1]), [*maps[:-1], features]


def lateral_adapters(net: Network, sources: int) -> nn.ModuleList:
    """Each narrows the sources' joined outputs to one column's width, then projects them."""
    blank = net.mean.new_zeros(1, PROBE_SIDE, PROBE_SIDE, len(net.mean))
    with net.evaluating(), torch.no_grad():
        maps = net.normalised(blank)
        shapes = [(maps := stage(maps)).shape for stage in net.backbone.stages]
    adapters = nn.ModuleList(
        nn.Sequential(
            nn.Conv2d(sources * before[1], before[1], 1),
            nn.ReLU(),
            nn.Conv2d(before[1], after[1], 1, stride=math.ceil(before[2] / after[2])),
        )
        for before, after in pairwise(shapes)
    )
    width, classes = net.backbone.features, len(net.class_names)
    adapters.append(
        nn.Sequential(nn.Linear(sources * width, width), nn.ReLU(), nn.Linear(width, classes))
    )
    return adapters.to(net.mean.device).to(memory_format=torch.channels_last)
