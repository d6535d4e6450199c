"""From an image file to a square of uint8 pixels."""

import re
from contextlib import suppress
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rcl.data.images.contrast import DeepImage, between
from rcl.data.images.dicom import is_dicom, picture_in, read_header
from rcl.data.images.settings import DEFAULT_DECODING, Decoding

MODES = {1: "L", 3: "RGB"}
MAX_PIXELS, MAX_SIDE = 150_000_000, 100_000
# Pillow knows more, and would hand some of them to other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "PPM", "AVIF")
IMAGE_SUFFIXES = {
    *("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp"),
    *("jp2", "pbm", "pgm", "ppm", "dcm", "dicom", "avif"),
}
HEIC_SUFFIXES = ("heic", "heif", "hif")
HEIC_EXTRA = "rcl's heic extra: pip install pillow-heif"
BILINEAR = Image.Resampling.BILINEAR
GREY_SPREAD = 8  # between the channels of a pixel that still counts as grey
NEARLY_WHITE = 224
# The power of the aspect ratio that each way of padding keeps. Padding all of it leaves the picture
# fewer pixels, which costs accuracy, and half of it still tells round from long.
KEPT_ASPECT = {"pad": 1, "fill": 1, "halfway": 0.5}
# TIFF's tags, and their values
BITS, COMPRESSION, PHOTOMETRIC, SAMPLE_FORMAT = 258, 259, 262, 339
UNCOMPRESSED, WHITE_IS_ZERO, SIGNED = 1, 0, 2


class Reading(NamedTuple):
    """What a file held that its square does not show. It is plain data, for the cache."""

    aspect: float  # the longer side over the shorter
    traits: tuple[str, ...] = ()  # deep, frames, transparent, coloured, dark_colours
    unused_contrast: tuple[int, float, float] | None = None  # these two as DeepImage has them
    extent: tuple[float, float, float] | None = None
    is_tall: bool = False


def decode(
    file: Path,
    side: int,
    channels: int,
    fit: str = "stretch",
    decoding: Decoding = DEFAULT_DECODING,
) -> NDArray[np.uint8]:
    """[side, side, channels]. Any mode of one picture gives the same pixels."""
    return read_image(file, side, channels, fit, decoding)[0]


def read_image(
    file: Path | bytes, side: int, channels: int, fit: str, decoding: Decoding
) -> tuple[NDArray[np.uint8], Reading]:
    return squared(*open_picture(file, decoding.version), side, channels, fit, decoding)


def squared(
    image: Image.Image | DeepImage,
    traits: list[str],
    side: int,
    channels: int,
    fit: str,
    decoding: Decoding,
) -> tuple[NDArray[np.uint8], Reading]:
    unused = extent = None
    if isinstance(image, DeepImage):
        shown = image.shown(decoding)
        unused, extent = image.unused_contrast(shown), image.extent()
        image = Image.fromarray(shown)
        traits.append("deep")
    if image.has_transparency_data:  # what lies under a transparent pixel is arbitrary
        image = image.convert("RGBA")
        if image.getchannel("A").histogram()[0]:
            traits.append("transparent")
        ground = "grey" if decoding.version > 2 and is_light_drawing(image) else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    if channels == 1 and is_coloured(image):
        traits.append("coloured")
    square = fitted(image.convert(MODES[channels]), side, fit)
    aspect = round(max(image.size) / min(image.size), 2)
    reading = Reading(aspect, tuple(traits), unused, extent, image.height > image.width)
    return np.asarray(square).reshape(side, side, channels), reading


def open_picture(file: Path | bytes, version: int) -> tuple[Image.Image | DeepImage, list[str]]:
    """The upright picture, and its traits so far."""
    if is_dicom(file):
        scan = read_header(file)
        check_size(scan.get("Columns") or 0, scan.get("Rows") or 0)
        picture = picture_in(scan, version)
        return picture if isinstance(picture, DeepImage) else Image.fromarray(picture), []
    if isinstance(file, Path) and suffix_of(file.name) in HEIC_SUFFIXES and not reads_heic():
        raise ValueError(f"it needs {HEIC_EXTRA}")
    content = BytesIO(file) if isinstance(file, bytes) else file
    with Image.open(content, formats=FORMATS + ("HEIF",) * reads_heic()) as opened:
        return picture_of(opened, version)


def picture_of(opened: Image.Image, version: int) -> tuple[Image.Image | DeepImage, list[str]]:
    check_size(*opened.size)
    # A camera's JPEG may carry a preview, which is no further picture.
    traits = ["frames"] * (opened.format != "MPO" and getattr(opened, "is_animated", False))
    deep_colours = has_deep_colours(opened)
    image = ImageOps.exif_transpose(opened)
    if deep_colours and np.asarray(image)[..., :3].max() < 64:
        traits.append("dark_colours")
    return deep_image(image, getattr(opened, "tag_v2", None), version) or image, traits


def suffix_of(name: str) -> str:
    return name.rpartition(".")[2].lower()


@cache
def reads_heic() -> bool:
    with suppress(ImportError):
        from pillow_heif import register_heif_opener

        register_heif_opener()
        return True
    return False


def is_coloured(image: Image.Image) -> bool:
    if image.mode in ("1", "L"):
        return False
    sample = np.asarray(image.resize((16, 16), Image.Resampling.NEAREST).convert("RGB"))
    return bool(np.ptp(sample, axis=2).max() > GREY_SPREAD)


def is_light_drawing(image: Image.Image) -> bool:
    """Whether much of its outline would vanish on white. Inner parts show on any ground."""
    is_drawn = np.asarray(image.getchannel("A")) > 0
    around = np.pad(is_drawn, 1, constant_values=True)
    outline = is_drawn & ~(
        around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2]
    )
    colours = np.asarray(image)[outline][:, :3]
    return bool(outline.any() and (colours.min(1) >= NEARLY_WHITE).mean() > 0.5)


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise ValueError(f"a side has more than {MAX_SIDE:,} pixels, which is the limit")
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def fitted(image: Image.Image, side: int, fit: str) -> Image.Image:
    if fit == "crop":
        return ImageOps.fit(image, (side, side), BILINEAR)
    if fit == "stretch":
        return image.resize((side, side), BILINEAR)
    # ImageOps.pad fails on a strip so thin that it rounds to no pixel.
    power, longest = KEPT_ASPECT[fit], max(image.size)
    width, height = (max(1, round(side * length**power / longest**power)) for length in image.size)
    small = image.resize((width, height), BILINEAR)
    square = Image.new(image.mode, (side, side), 0 if fit == "pad" else border_colour(small))
    square.paste(small, ((side - width) // 2, (side - height) // 2))
    return square


def border_colour(image: Image.Image) -> tuple[int, ...]:
    """The median, so that an object which touches the border does not tint its ground."""
    pixels = np.atleast_3d(np.asarray(image))
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return tuple(np.sort(border, axis=0)[len(border) // 2].tolist())


def why_unreadable(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MAX_PIXELS:,} pixels, which is the limit"
    cause = getattr(error, "strerror", None) or re.split(" file ['<]", str(error))[0]
    return " ".join(cause.split())[:300] or type(error).__name__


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
    scale = partial(between, low=lowest, high=lowest + 2**bits - 1)
    return DeepImage(values, scale, inverted, is_windowed=bits == 8)


def has_deep_colours(unloaded: Image.Image) -> bool:
    """Of these, Pillow keeps the upper 8 bits."""
    tiles = getattr(unloaded, "tile", None)
    return unloaded.mode in ("RGB", "RGBA") and bool(tiles) and ";16" in str(tiles and tiles[0][3])
