"""From an image file to a square of uint8 pixels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

MODES = {1: "L", 3: "RGB"}


def decode(file: Path, side: int, channels: int) -> NDArray[np.uint8]:
    """[side, side, channels], stretched. Any mode of one picture gives the same pixels."""
    with Image.open(file) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):  # convert() would clip 16 bits, and not scale them
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    image = image.convert(MODES[channels]).resize((side, side), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(side, side, channels)
