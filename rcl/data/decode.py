"""From an image file to a square of uint8 pixels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rcl.data.dicom import displayed, is_dicom, read_header

MODES = {1: "L", 3: "RGB"}
MAX_PIXELS = 150_000_000
# Pillow knows more, and would hand some of them to other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "PPM")
BILINEAR = Image.Resampling.BILINEAR


def decode(file: Path, side: int, channels: int, fit: str = "stretch") -> NDArray[np.uint8]:
    """[side, side, channels]. Any mode of one picture gives the same pixels."""
    image = upright(file)
    if image.mode == "F" or (image.mode == "I" and np.asarray(image).max() >= 2**16):
        raise ValueError("its 32-bit values have no fixed range: save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # convert() would clip 16 bits, and not scale them
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:  # what lies under a transparent pixel is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    square = fitted(image.convert(MODES[channels]), side, fit)
    return np.asarray(square).reshape(side, side, channels)


def upright(file: Path) -> Image.Image:
    if is_dicom(file):
        scan = read_header(file)
        check_size(scan.get("Columns") or 0, scan.get("Rows") or 0)
        return Image.fromarray(displayed(scan))
    with Image.open(file, formats=FORMATS) as opened:
        check_size(*opened.size)
        return ImageOps.exif_transpose(opened)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def fitted(image: Image.Image, side: int, fit: str) -> Image.Image:
    if fit == "crop":
        return ImageOps.fit(image, (side, side), BILINEAR)
    if fit == "stretch":
        return image.resize((side, side), BILINEAR)
    # ImageOps.pad fails on a strip so thin that it rounds to no pixel.
    width, height = (max(1, round(side * length / max(image.size))) for length in image.size)
    square = Image.new(image.mode, (side, side))
    square.paste(
        image.resize((width, height), BILINEAR), ((side - width) // 2, (side - height) // 2)
    )
    return square


def why_unreadable(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MAX_PIXELS:,} pixels, which is the limit"
    cause = getattr(error, "strerror", None) or str(error).partition(" file '")[0]
    return " ".join(cause.split())[:300] or type(error).__name__
