"""A class's heat map, drawn over its picture."""

import io
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcl.base.errors import UserError
from rcl.base.outputs import write_sealed
from rcl.data.images.decode import KEPT_ASPECT, Reading
from rcl.data.images.form import Form
from rcl.data.sources import Source, decoded, name_of

PICTURE_SIDE = 448
# RGBA from the coldest cell to the hottest. The picture stays visible where the class is.
LEVELS = (0.0, 0.4, 0.649, 0.65, 1.0)
DARK, BRIGHT = (8, 12, 60), (255, 220, 40)
COLOURS = np.array([(*DARK, 190), (*DARK, 140), (*DARK, 0), (*BRIGHT, 0), (*BRIGHT, 110)])
LONGEST_PART = 30  # characters of a file's name, from the image's and from the class's


def extent_of(reading: Reading) -> NDArray[np.float64]:
    """The picture's width and height, as shares of its longer side."""
    return np.array([1 / reading.aspect, 1] if reading.is_tall else [1, 1 / reading.aspect])


def heat_layer(heat: NDArray[Any], reading: Reading, fit: str, side: int) -> Image.Image:
    """For the picture padded to a square. `heat` is of the square that `fit` made of it."""
    extent = extent_of(reading)
    covered = extent / extent.min() if fit == "crop" else extent ** KEPT_ASPECT.get(fit, 0)
    # Where each pixel's centre lies in the model's square, from 0 to 1, across and down.
    places = 0.5 + ((np.arange(side) + 0.5) / side - 0.5)[:, None] * covered / extent
    levels = (heat - heat.min()) / max(float(np.ptp(heat)), 1e-12)
    smooth = Image.fromarray(levels.astype(np.float32)).resize(
        (side, side), Image.Resampling.BICUBIC
    )
    columns, rows = (places * side).astype(int).clip(0, side - 1).T
    is_seen = (places >= 0) & (places <= 1)
    values = np.asarray(smooth)[np.ix_(rows, columns)] * np.outer(is_seen[:, 1], is_seen[:, 0])
    channels = [np.interp(values, LEVELS, channel) for channel in COLOURS.T]
    return Image.fromarray(np.stack(channels, axis=2).astype(np.uint8))


def heat_picture(source: Source, heat: NDArray[Any], form: Form) -> Image.Image:
    image = decoded(source, Form(PICTURE_SIDE, 3, "pad", form.decoding))
    if isinstance(image, str):
        raise UserError(f"Cannot read {name_of(source)} again: {image}.")
    pixels, reading = image
    layer = heat_layer(heat, reading, form.fit, PICTURE_SIDE)
    square = Image.alpha_composite(Image.fromarray(pixels).convert("RGBA"), layer)
    width, height = (extent_of(reading) * PICTURE_SIDE).round().clip(1).astype(int).tolist()
    left, top = (PICTURE_SIDE - width) // 2, (PICTURE_SIDE - height) // 2
    return square.crop((left, top, left + width, top + height)).convert("RGB")


class HeatMapFolder:
    """It replaces only the pictures that it has written itself."""

    def __init__(self, folder: Path, predicted: list[Path]) -> None:
        if any(folder.resolve().is_relative_to(path.resolve()) for path in predicted):
            raise UserError(f"{folder} is among the images to predict. Give a folder beside them.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot create {folder}: {error.strerror}.") from error
        self.folder, self.uses = folder, Counter[str]()

    def write(self, picture: Image.Image, image: Path, class_name: str) -> Path:
        parts = (re.sub(r"[^\w-]+", "_", text)[:LONGEST_PART] for text in (image.stem, class_name))
        name = "-".join(parts)
        self.uses[name.casefold()] += 1
        if (uses := self.uses[name.casefold()]) > 1:
            name += f".{uses}"
        file, content = self.folder / f"{name}.jpg", io.BytesIO()
        picture.save(content, "JPEG", quality=85)
        write_sealed(file, content.getvalue(), "heat map")
        return file
