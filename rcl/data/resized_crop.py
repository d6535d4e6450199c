"""Random resized crops of a batch, each image with a box of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.data.augment import flip

ATTEMPTS = 10  # at a box that fits, after which the whole image is taken


@dataclass(frozen=True)
class ResizedCrop:
    """The boxes are distributed as those of torchvision's RandomResizedCrop."""

    scale: Sequence[float] = (0.08, 1.0)  # of the area
    ratio: Sequence[float] = (3 / 4, 4 / 3)  # of width to height
    padding: int = 0  # with zeros, before the crop
    flip: bool = True

    def __post_init__(self) -> None:
        check_range("augmentation.padding", self.padding, at_least=0, at_most=1024)
        for key, most in (("scale", 1), ("ratio", 100)):
            bounds = getattr(self, key)
            for bound in bounds:
                check_range(f"augmentation.{key}", bound, above=0, at_most=most)
            if len(bounds) != 2 or bounds[0] > bounds[1]:
                raise UserError(
                    f"augmentation.{key}={bounds} must be a least and a greatest value."
                )

    @property
    def mirrors(self) -> bool:
        return self.flip

    def __call__(self, images: Tensor) -> Tensor:
        padded = F.pad(images, (0, 0, *[self.padding] * 4))
        crops = resized(padded, self.boxes(padded), images.shape[1], images.shape[2])
        return flip(crops) if self.flip else crops

    def boxes(self, images: Tensor) -> Tensor:
        """[images, 4]: top, left, height and width, in whole pixels."""
        count, height, width, _ = images.shape
        draws = torch.rand(2, count, ATTEMPTS, device=images.device)
        areas = height * width * (self.scale[0] + draws[0] * (self.scale[1] - self.scale[0]))
        low, high = map(math.log, self.ratio)
        ratios = (low + draws[1] * (high - low)).exp()
        heights, widths = (areas / ratios).sqrt().round(), (areas * ratios).sqrt().round()
        fits = (heights >= 1) & (heights <= height) & (widths >= 1) & (widths <= width)
        first, found = fits.float().argmax(1, keepdim=True), fits.any(1, keepdim=True)
        heights = torch.where(found, heights.gather(1, first), height)
        widths = torch.where(found, widths.gather(1, first), width)
        tops = (torch.rand_like(heights) * (height - heights + 1)).floor()
        lefts = (torch.rand_like(widths) * (width - widths + 1)).floor()
        return torch.cat([tops, lefts, heights, widths], dim=1)


def resized(images: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Each image's box, brought to this size by bilinear interpolation."""

    def places(start: Tensor, length: Tensor, pixels: int, whole: int) -> Tensor:
        centres = (torch.arange(pixels, device=images.device) + 0.5) * length / pixels
        within = torch.minimum(centres.clamp_min(0.5), length - 0.5)  # nothing leaks into the box
        return 2 * (start + within) / whole - 1

    tops, lefts, heights, widths = boxes.split(1, dim=1)
    rows = places(tops, heights, height, images.shape[1])[:, :, None]
    columns = places(lefts, widths, width, images.shape[2])[:, None, :]
    grid = torch.stack(torch.broadcast_tensors(columns, rows), dim=3)
    maps = F.grid_sample(images.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    return maps.permute(0, 2, 3, 1).round().to(images.dtype, memory_format=torch.contiguous_format)
