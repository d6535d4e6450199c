"""`decode.fitted` as tensor operations that take images of any size, for an exported graph.

Runtimes differ in their resizing, so Pillow's triangle filter is written out as two matrices.
A pixel may differ by one level, as it does between Pillow's own versions.
"""

import torch
from torch import Tensor

from rcl.data.images.decode import KEPT_ASPECT


def squared(images: Tensor, side: int, fit: str) -> Tensor:
    """From uint8 [images, height, width, channels], to floats with whole values."""
    # The centres of the rows and the columns. Sizes are taken from them, and so stay variables.
    rows, columns = (torch.arange(images.shape[axis]).double() + 0.5 for axis in (1, 2))
    height, width = rows[-1] + 0.5, columns[-1] + 0.5
    (down, in_rows), (across, in_columns) = (
        axis_filter(centres, own, other, side, fit)
        for centres, own, other in ((rows, height, width), (columns, width, height))
    )
    maps = rounded(down @ rounded(images.permute(0, 3, 1, 2).float() @ across.T))
    if fit in ("fill", "halfway"):
        is_inside = in_rows[:, None] * in_columns > 0
        maps = maps.where(is_inside, border_median(maps, in_rows, in_columns)[:, :, None, None])
    return maps.permute(0, 2, 3, 1)


def rounded(maps: Tensor) -> Tensor:
    return (maps + 0.5).floor()


def axis_filter(
    centres: Tensor, length: Tensor, other: Tensor, side: int, fit: str
) -> tuple[Tensor, Tensor]:
    """The weights as [side, length], and 1 for each place that the picture covers."""
    taken = length.minimum(other) if fit == "crop" else length
    covered = torch.full_like(length, side)
    if power := KEPT_ASPECT.get(fit):
        covered = (side * length**power / length.maximum(other) ** power).round().clamp_min(1)
    places = torch.arange(side).double() - ((side - covered) / 2).floor()
    is_covered = ((places >= 0) & (places < covered)).double()
    sources = (length - taken) / 2 + (places + 0.5) * taken / covered
    reach = (taken / covered).clamp_min(1)
    weights = (1 - (centres - sources[:, None]).abs() / reach).clamp_min(0) * is_covered[:, None]
    weights = weights / weights.sum(1, keepdim=True).clamp_min(1e-9)
    return weights.float(), is_covered.float()


def border_median(maps: Tensor, in_rows: Tensor, in_columns: Tensor) -> Tensor:
    """As [images, channels]. It counts the pixels below each level, which needs no sorting."""
    pixels = [(ends_of(in_rows) @ maps).flatten(2), (ends_of(in_columns) @ maps.mT).flatten(2)]
    counts = torch.cat([in_columns, in_columns, in_rows, in_rows])
    below = (torch.cat(pixels, dim=2)[:, :, None] <= torch.arange(255)[:, None]).float() @ counts
    return (below <= counts.sum() / 2).float().sum(2)


def ends_of(is_covered: Tensor) -> Tensor:
    """[2, side]: marks the first covered place, and the last."""
    passed = is_covered.cumsum(0)
    return torch.stack([passed == 1, passed == is_covered.sum()]) * is_covered
