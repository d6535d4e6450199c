"""Batched augmentation of uint8 [images, height, width, channels] tensors, on their device."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError

Augmentation = Callable[[Tensor], Tensor]

CROP_PADDING = 4
ROTATION_DEGREES = 15.0


def unchanged(images: Tensor) -> Tensor:
    return images


def flip(images: Tensor) -> Tensor:
    mirrored = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(mirrored, images.flip(2), images)


def crop(images: Tensor, mirrored_share: float = 0.0) -> Tensor:
    """Pad with zeros, crop at random and mirror that share of the images, in one gather."""
    count, height, width, channels = images.shape
    device = images.device
    padded = F.pad(images, (0, 0, *[CROP_PADDING] * 4))
    top, left = torch.randint(2 * CROP_PADDING + 1, (2, count, 1), device=device)
    mirrored = torch.rand(count, 1, device=device) < mirrored_share
    first_row = torch.arange(count, device=device)[:, None] * padded.shape[1]
    rows = first_row + top + torch.arange(height, device=device)
    columns = left + torch.arange(width, device=device)
    columns = torch.where(mirrored, columns.flip(1), columns)
    pixels = rows[:, :, None] * padded.shape[2] + columns[:, None, :]
    return padded.reshape(-1, channels).index_select(0, pixels.flatten()).view(images.shape)


def crop_flip(images: Tensor) -> Tensor:
    return crop(images, mirrored_share=0.5)


def flip_rotate(images: Tensor, degrees: float = ROTATION_DEGREES) -> Tensor:
    """Mirror half of the images, and rotate each within `degrees`, with black corners."""
    angles = (2 * torch.rand(len(images), device=images.device) - 1) * math.radians(degrees)
    return rotated(flip(images), angles)


def rotated(images: Tensor, angles: Tensor) -> Tensor:
    """Each image turned anticlockwise by its angle in radians, taking the nearest pixel."""
    maps, aspect = images.permute(0, 3, 1, 2).float(), images.shape[1] / images.shape[2]
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    turns = torch.stack([cos, -sin * aspect, zero, sin / aspect, cos, zero], 1).view(-1, 2, 3)
    grid = F.affine_grid(turns, list(maps.shape), align_corners=False)
    turned = F.grid_sample(maps, grid, "nearest", align_corners=False)
    return turned.permute(0, 2, 3, 1).to(images.dtype, memory_format=torch.contiguous_format)


AUGMENTATIONS: dict[str, Augmentation] = {
    "none": unchanged,
    "flip": flip,
    "crop": crop,
    "crop_flip": crop_flip,
    "flip_rotate": flip_rotate,
}


def mirrors(augmentation: str | Augmentation) -> bool:
    """A callable says so in its attribute `mirrors`."""
    if isinstance(augmentation, str):
        return "flip" in augmentation
    return getattr(getattr(augmentation, "function", augmentation), "mirrors", False)


def augmented(images: Tensor, augmentation: str | Augmentation, rotation: float) -> Tensor:
    """By a built-in's name, or by a user's callable, which must keep the images' form."""
    if augmentation == "flip_rotate":
        return flip_rotate(images, rotation)
    if isinstance(augmentation, str):
        return AUGMENTATIONS[augmentation](images)
    views = augmentation(images.clone())  # it may work in place, and these may be stored
    if not isinstance(views, Tensor) or views.shape != images.shape:
        found = list(views.shape) if isinstance(views, Tensor) else f"a {type(views).__name__}"
        raise UserError(
            f"The augmentation turns {list(images.shape)} into {found}. It must keep the shape "
            "[images, height, width, channels], and pixels from 0 to 255."
        )
    return views
