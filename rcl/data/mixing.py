"""CutMix (Yun et al., 2019), batched and with fixed shapes."""

import torch
from torch import Tensor

from rcl.data.labels import Labels

LARGEST_AREA = 0.5


def cut_mix(images: Tensor, labels: Labels, chance: float) -> tuple[Tensor, Labels]:
    """By `chance`, an image takes a patch of another, and as much of its single label."""
    count, height, width, _ = images.shape
    area, coin, top, left = torch.rand(4, count, 1, device=images.device)
    side = (LARGEST_AREA * area * (coin < chance)).sqrt()
    patch = span(height, side, top)[:, :, None] & span(width, side, left)[:, None, :]
    donors = torch.rand(count, device=images.device).argsort()
    values = labels.values.lerp(labels.values[donors], patch.float().mean((1, 2))[:, None])
    return torch.where(patch[..., None], images[donors], images), Labels(values, labels.states)


def span(pixels: int, share: Tensor, place: Tensor) -> Tensor:
    """[images, pixels]: a run of that share of the pixels, whole within them."""
    length = (pixels * share).floor()
    start = (place * (pixels - length + 1)).floor()
    positions = torch.arange(pixels, device=share.device)
    return (positions >= start) & (positions < start + length)
