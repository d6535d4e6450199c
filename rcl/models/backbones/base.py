"""What every backbone is: a list of stages and a pooling, which are tried at their input size."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.base.parts import Part
from rcl.models.backbones.layers import Description, centre_summary, map_summary, outputs_of
from rcl.models.custom import TRIAL_IMAGES, built_module, output_width
from rcl.models.modes import evaluating

USUAL_SIDE = 224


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
        return self.describe(maps).summaries

    def describe(self, maps: Tensor) -> Description:
        with outputs_of(list(self.stages)[-3:]) as outputs:
            pooled = self(maps)[0]
        *inner, last = outputs
        is_map = last.dim() == 4 and last.shape[1] == pooled.shape[1]
        patches = last.permute(0, 2, 3, 1) if is_map else None
        return Description([*map(map_summary, inner), pooled], patches)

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


def measured(backbone: Backbone, name: str, channels: int, side: int, own_side: int) -> Backbone:
    """With its number of features filled in."""
    try:
        with torch.no_grad():
            backbone.features = backbone.eval()(torch.zeros(1, channels, side, side))[0].shape[1]
    except (RuntimeError, AssertionError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise misfit(name, side, error, own_side) from error
    return backbone.train()


def misfit(name: str, side: int, error: Exception, own_side: int = USUAL_SIDE) -> UserError:
    return UserError(
        f"backbone.model={name} cannot take images of {side} px: {brief(error)}.\n"
        f"Use backbone.input_size={own_side}, or another model."
    )


def brief(error: Exception) -> str:
    return first_line(error)[:200].rstrip(".:")  # a mismatch of weights lists every key


class CustomBackbone(ForeignBackbone):
    """One stage, so the pooled feature is also the map that is distilled."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__([module], nn.Identity(), middle_depth=1, features=0)

    def middle(self, maps: Tensor) -> Tensor:
        return super().middle(maps.contiguous())  # `view` would fail on channels-last


def custom_backbone(part: Part, channels: int, side: int) -> Backbone:
    module = built_module(part, channels=channels, side=side)
    if isinstance(module, Backbone):
        return module
    backbone = CustomBackbone(module)
    blank = torch.zeros(TRIAL_IMAGES, channels, side, side)
    backbone.features = output_width(part, module, blank, "features")
    return backbone
