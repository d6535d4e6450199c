"""Summaries of a backbone's inner layers, for heads that read more than its pooled feature."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Description(NamedTuple):
    """What one pass tells of its images."""

    summaries: list[Tensor]  # a vector for each of a few inner layers, and then the pooled feature
    patches: Tensor | None = None  # the last layer as [images, rows, columns, features]
    patch_summary: int = -1  # the place of the summary that pools those patches
    pool: Callable[[Tensor], Tensor] | None = None  # its further layers, for [patches, features]


def inner_blocks(depth: int) -> list[int]:
    """The blocks, from 0, that end the first half and the third quarter of a transformer."""
    return sorted({depth // 2 - 1, 3 * depth // 4 - 1} - {-1})


@contextmanager
def outputs_of(
    modules: Sequence[nn.Module], kept: Callable[[Tensor], Tensor] = torch.clone
) -> Iterator[list[Tensor]]:
    """A list that fills with what these modules give, or with the first of several outputs.

    `kept` must make a new tensor of each, since a later layer may work in place.
    """
    outputs: list[Tensor] = []

    def keep(module: nn.Module, inputs: Any, output: Any) -> None:
        first = output if isinstance(output, Tensor) else output[0]
        outputs.append(kept(first))

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(keep))
        yield outputs


def map_summary(maps: Tensor, channel_axis: int = 1) -> Tensor:
    """Each channel's mean."""
    return maps.float().movedim(channel_axis, 1).unsqueeze(-1).flatten(2).mean(2)


def centre_summary(maps: Tensor) -> Tensor:
    """Each channel's mean over the middle half of the height and of the width."""
    height, width = maps.shape[2:]
    top, left = height // 4, width // 4
    return map_summary(maps[:, :, top : height - top, left : width - left])


def token_description(
    layers: Sequence[Tensor], prefix_tokens: int, pooled: Tensor, pool: Callable[[Tensor], Tensor]
) -> Description:
    """Each layer's class token, if it has one, and its mean patch.

    The pooled feature stands for the last layer's first summary, so that one is left out.
    `pool` gives it from the last layer's tokens.
    """
    summaries = []
    for tokens in layers:
        own = [tokens[:, 0]] if prefix_tokens else []
        own.append(tokens[:, prefix_tokens:].float().mean(1))
        summaries += own[1:] if tokens is layers[-1] else own
    patches = layers[-1][:, prefix_tokens:]
    side = math.isqrt(patches.shape[1])
    grid = patches.unflatten(1, (side, side)) if side**2 == patches.shape[1] else None
    if prefix_tokens:
        return Description([*summaries, pooled], grid, patch_summary=-2)
    return Description([*summaries, pooled], grid, pool=lambda cells: pool(cells[:, None]))


def unit_joined(summaries: Sequence[Tensor]) -> Tensor:
    """Side by side, each of length 1, so that no layer outweighs the others."""
    return torch.cat([F.normalize(summary.float()) for summary in summaries], dim=1)


def signed_root(summary: Tensor) -> Tensor:
    """Keeps a few strong channels from deciding alone. It has no slope at 0, so passes none."""
    summary = summary.detach().float()
    return summary.sign() * summary.abs().sqrt()
