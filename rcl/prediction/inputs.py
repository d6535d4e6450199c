"""What a prediction may be asked for, and what is said of the files that cannot be read."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rcl.base.errors import UserError
from rcl.base.wording import counted, printable
from rcl.data.messages import Tally
from rcl.data.own.files import LeftOut, image_files

Source = Path | Image.Image
CHANNELS = (1, 3, 4)
AT_ONCE = 5


def sources_in(inputs: Iterable[Any], left_out: LeftOut) -> Iterator[Source]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            yield from image_files([Path(given)], left_out)
        elif isinstance(given, Image.Image):
            yield given
        elif isinstance(given, list | tuple):
            yield from sources_in(given, left_out)
        else:
            array = np.asarray(given)
            yield from map(image_of, array if array.ndim == 4 else [array])


def image_of(array: Any) -> Image.Image:
    """As the file with these samples would open."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    is_colour = array.ndim == 3 and array.shape[2] in CHANNELS and array.dtype == np.uint8
    is_grey = array.ndim == 2 and array.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    if not (array.size and (is_colour or is_grey)):
        raise UserError(
            f"An array of {array.dtype} with the shape {list(array.shape)} is no image.\n"
            "Give uint8 from 0 to 255, as [height, width] or RGB [height, width, channels]."
        )
    return Image.fromarray(np.ascontiguousarray(array))


class Unreadable:
    def __init__(self) -> None:
        self.count = 0
        self._later = Tally()

    def __call__(self, file: Path, cause: str) -> None:
        self.count += 1
        if self.count <= AT_ONCE:
            print(printable(f"Cannot read {file}: {cause}."), file=sys.stderr)
        else:  # without the figures in brackets, which differ from file to file
            self._later.add(re.sub(r" \(\d[^)]*\)", "", cause), file)

    def lines(self) -> list[str]:
        return [
            printable(
                f"Cannot read {counted(count, 'more file')} ({self._later.names(cause)}): {cause}."
            )
            for cause, count in self._later.counts.most_common(AT_ONCE)
        ]
