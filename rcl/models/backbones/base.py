"""What every backbone is: a list of stages and a pooling."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor, nn

from rcl.models.backbones.layers import centre_summary, map_summary, outputs_of
from rcl.models.modes import evaluating


class Backbone(nn.Module):
    def __init__(
        self,
        stages: Sequence[nn.Module],
        pool: nn.Module,
        *,
        middle_depth: int,
        features: int,
        blocks: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.pool = pool
        self.middle_depth = middle_depth  # how many stages lead to the map that is distilled
        self.features = features
        self.blocks = tuple(blocks)  # the residual ones, which belong to the stages
        self.frozen = False

    def middle(self, maps: Tensor) -> Tensor:
        for stage in list(self.stages)[: self.middle_depth]:
            maps = stage(maps)
        return maps

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled features and the middle feature map."""
        maps = middle = self.middle(maps)
        for stage in list(self.stages)[self.middle_depth :]:
            maps = stage(maps)
        return self.pooled(maps), middle

    def pooled(self, maps: Tensor) -> Tensor:
        return self.pool(maps).flatten(1)

    def summaries(self, maps: Tensor) -> list[Tensor]:
        """A vector for each of a few inner layers, and then the pooled features."""
        with outputs_of(list(self.stages)[-3:-1]) as inner:
            pooled = self(maps)[0]
        return [*map(map_summary, inner), pooled]

    def block_summaries(self, maps: Tensor) -> list[Tensor]:
        """The centres of `last_blocks`, then every residual block, where these are known."""
        if not self.blocks:
            return self.summaries(maps)
        with (
            outputs_of(self.last_blocks(), centre_summary) as centres,
            outputs_of(self.blocks[:-1], map_summary) as inner,
        ):
            pooled = self(maps)[0]
        return [*centres, *inner, pooled]

    def last_blocks(self) -> list[nn.Module]:
        """The residual blocks of the last stage."""
        return [block for block in self.blocks if block in self.stages[-1].children()]

    def freeze(self) -> Self:
        self.frozen = True
        return self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)


class ForeignBackbone(Backbone):
    """Its BatchNorm would refuse the one value a channel that a last batch of one may leave."""

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        if not self.training or len(maps) > 1:
            return self._features(maps)
        with evaluating(self):
            return self._features(maps)

    def _features(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(maps)
