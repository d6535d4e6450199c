"""How many images each class of a long-tailed stream keeps. Free of torch, for config checks."""

import math

from rcl.base.errors import UserError
from rcl.base.rules import check_range

VALIDATION_PARTS = 10  # split=val holds out one part in ten


def check_ratio(ratio: float) -> None:
    if 1 < ratio < math.inf:
        raise UserError(
            f"imbalance_ratio={ratio:g} is above 1, but the ratio is the smallest class over the "
            f"largest. Did you mean imbalance_ratio={1 / ratio:.3g}?"
        )
    check_range("imbalance_ratio", ratio, above=0, at_most=1)


def class_sizes(classes: int, head_size: int, ratio: float, split: str = "test") -> list[int]:
    """Sizes that fall exponentially from `head_size` to `ratio` times that."""
    check_ratio(ratio)
    if split == "val":
        head_size -= head_size // VALIDATION_PARTS
    sizes = [int(head_size * ratio ** (rank / (classes - 1))) for rank in range(classes)]
    if 0 in sizes:
        smallest = min(1, (10_000 // head_size + 1) / 10_000)
        raise UserError(
            f"imbalance_ratio={ratio:g} leaves {sizes.count(0)} of {classes} classes empty, as the "
            f"largest has {head_size} images. Use imbalance_ratio={smallest:g} or more."
        )
    return sizes
