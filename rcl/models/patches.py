"""An image's patches as a small grid of directions, in 8 bits."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.models.backbones.layers import Description

GRID = 8  # cells along a side, at most
LARGEST = 127


def patch_grid(description: Description) -> Tensor:
    """As int8 [images, rows, columns, features], in the space of the summary that pools them."""
    summaries, cells, _, pool = description
    if cells is None:
        return no_patches(summaries[0])
    if (side := cells.shape[1]) > GRID:
        smaller = math.ceil(side / math.ceil(side / GRID))
        cells = F.adaptive_avg_pool2d(cells.permute(0, 3, 1, 2), smaller).permute(0, 2, 3, 1)
    if pool:
        cells = pool(cells.flatten(0, 2)).unflatten(0, cells.shape[:3])
    cells = cells.float()
    peaks = cells.abs().amax(3, keepdim=True).clamp_min(1e-12)
    return (cells * (LARGEST / peaks)).round().to(torch.int8)


def no_patches(images: Tensor) -> Tensor:
    return images.new_zeros(images.shape[0], 0, 0, 0, dtype=torch.int8)
