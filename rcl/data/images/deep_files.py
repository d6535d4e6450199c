"""The true values of a deep grey file that Pillow has opened."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from rcl.data.images.contrast import DeepImage, between

# TIFF's tags, and their values
BITS, COMPRESSION, PHOTOMETRIC, SAMPLE_FORMAT = 258, 259, 262, 339
UNCOMPRESSED, WHITE_IS_ZERO, SIGNED = 1, 0, 2


def deep_image(upright: Image.Image, tags: Any, version: int) -> DeepImage | None:
    """None if it is no deep image. `tags` are a TIFF's, whose meaning Pillow leaves to us."""
    tags = tags if version > 1 else None
    is_signed = bool(tags) and tags.get(SAMPLE_FORMAT, (1,))[0] == SIGNED
    if upright.mode[0] not in "IF" and not (is_signed and upright.mode == "L"):
        return None
    values = np.asarray(upright)
    bits = tags.get(BITS, (16,))[0] if tags else 16
    is_swapped = tags and tags.prefix == b"MM" and tags.get(COMPRESSION, 1) != UNCOMPRESSED
    if is_swapped and upright.mode in ("I", "F"):
        raise ValueError(
            "Pillow misreads compressed big-endian samples of this kind: save it again"
        )
    inverted = bool(tags) and tags.get(PHOTOMETRIC) == WHITE_IS_ZERO
    if upright.mode == "F":
        return DeepImage(np.nan_to_num(values), None, inverted, ~np.isfinite(values))
    if bits == 8:
        values = values.view(np.int8)
    if bits == 32 and not is_signed:
        values = values.view(np.uint32)
    if values.max() >= 2**16 or (bits == 32 and values.min() < 0):
        return DeepImage(values, None, inverted)
    if bits == 32:  # some programs save 16 bits so
        bits, is_signed = 16, False
    lowest = -(2 ** (bits - 1)) if is_signed else 0
    return DeepImage(values, partial(between, low=lowest, high=lowest + 2**bits - 1), inverted)


def has_deep_colours(unloaded: Image.Image) -> bool:
    """Of these, Pillow keeps the upper 8 bits."""
    tiles = getattr(unloaded, "tile", None)
    return unloaded.mode in ("RGB", "RGBA") and bool(tiles) and ";16" in str(tiles and tiles[0][3])
