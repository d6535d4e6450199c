"""RandAugment (Cubuk et al., 2020) on a batch, each image with operations of its own.

Every operation is computed for the whole batch, and each image takes the result of its own. So
the shapes are fixed and nothing waits for the host.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.rules import check_choice, check_range
from rcl.data.augment import AUGMENTATIONS
from rcl.data.resized_crop import ResizedCrop

OPERATIONS = (
    *("identity", "shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *("brightness", "colour", "contrast", "sharpness"),
    *("posterize", "solarize", "auto_contrast", "equalize"),
)
MOST_MAGNITUDE = 30
# At the greatest magnitude, as in torchvision.
SHEAR, TRANSLATION, DEGREES, BLEND = 0.3, 150 / 331, 30, 0.9
FIRST_STEPS = AUGMENTATIONS | {"resized_crop": ResizedCrop()}


@dataclass(frozen=True)
class RandAugment:
    operations: int = 2
    magnitude: int = 9
    after: str = "crop_flip"

    def __post_init__(self) -> None:
        check_range("augmentation.operations", self.operations, at_least=1, at_most=20)
        check_range("augmentation.magnitude", self.magnitude, at_least=0, at_most=MOST_MAGNITUDE)
        check_choice("augmentation.after", self.after, list(FIRST_STEPS))

    @property
    def mirrors(self) -> bool:
        return self.after not in ("none", "crop")

    def __call__(self, images: Tensor) -> Tensor:
        images = FIRST_STEPS[self.after](images)
        for _ in range(self.operations):
            chosen = torch.randint(len(OPERATIONS), [len(images)], device=images.device)
            signs = 2 * torch.randint_like(chosen, 2) - 1
            images = transformed(images, chosen, signs, self.magnitude / MOST_MAGNITUDE)
        return images


def transformed(images: Tensor, chosen: Tensor, signs: Tensor, strength: float) -> Tensor:
    """`chosen` indexes OPERATIONS for each image, and `strength` is from 0 to 1."""

    def takes(operation: str) -> Tensor:
        return chosen == OPERATIONS.index(operation)

    amounts = {name: takes(name) * signs * strength for name in OPERATIONS[1:10]}
    maps = warped(images.permute(0, 3, 1, 2).float(), amounts)
    grey = luminance(maps)
    without = {
        "brightness": torch.zeros_like(grey),
        "colour": grey,
        "contrast": grey.mean((1, 2, 3), keepdim=True),
        "sharpness": smoothed(maps),
    }
    result = maps
    for name, plain in without.items():
        result = result + BLEND * amounts[name].view(-1, 1, 1, 1) * (maps - plain)
    step = 2 ** round(4 * strength)
    levels = {
        "posterize": (maps / step).floor() * step,
        "solarize": torch.where(maps >= 255 * (1 - strength), 255 - maps, maps),
        "auto_contrast": stretched(maps),
        "equalize": equalized(maps),
    }
    for name, changed in levels.items():
        result = torch.where(takes(name).view(-1, 1, 1, 1), changed, result)
    pixels = result.clamp(0, 255).round().permute(0, 2, 3, 1)
    return pixels.to(images.dtype, memory_format=torch.contiguous_format)


def warped(maps: Tensor, amounts: dict[str, Tensor]) -> Tensor:
    """The geometric operations as one map about the centre, with black where the image ends."""
    height, width = maps.shape[2:]
    angles = math.radians(DEGREES) * amounts["rotate"]
    cos, sin, aspect = angles.cos(), angles.sin(), height / width
    right = (TRANSLATION * width * amounts["translate_x"]).trunc()
    down = (TRANSLATION * height * amounts["translate_y"]).trunc()
    across = [cos, (SHEAR * amounts["shear_x"] - sin) * aspect, -2 * right / width]
    along = [(SHEAR * amounts["shear_y"] + sin) / aspect, cos, -2 * down / height]
    matrices = torch.stack([*across, *along], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrices, list(maps.shape), align_corners=False)
    return F.grid_sample(maps, grid, "nearest", align_corners=False)


def luminance(maps: Tensor) -> Tensor:
    if maps.shape[1] != 3:
        return maps.mean(1, keepdim=True)
    red, green, blue = maps.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def smoothed(maps: Tensor) -> Tensor:
    """Each pixel weighs 5 and its eight neighbours 1. The border stays as it is."""
    if min(maps.shape[2:]) < 3:
        return maps
    smooth = maps.clone()
    smooth[..., 1:-1, 1:-1] = (9 * F.avg_pool2d(maps, 3, stride=1) + 4 * maps[..., 1:-1, 1:-1]) / 13
    return smooth


def stretched(maps: Tensor) -> Tensor:
    low, high = maps.amin((2, 3), keepdim=True), maps.amax((2, 3), keepdim=True)
    return torch.where(high > low, 255 * (maps - low) / (high - low).clamp_min(1), maps)


def equalized(maps: Tensor) -> Tensor:
    """Each channel's histogram made flat, by Pillow's rule."""
    values = maps.flatten(2).long()
    counts = values.new_zeros(*values.shape[:2], 256).scatter_add_(
        2, values, torch.ones_like(values)
    )
    brightest = counts.gather(2, values.amax(2, keepdim=True))
    step = (values.shape[2] - brightest) // 255
    table = (counts.cumsum(2) - counts + step // 2) // step.clamp_min(1)
    flat = torch.where(step > 0, table.clamp_max(255).gather(2, values), values)
    return flat.view(maps.shape).float()
