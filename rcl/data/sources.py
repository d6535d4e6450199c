"""The forms in which a program may give images, and what is said of those that cannot be read."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from rcl.base.errors import UserError
from rcl.base.files import DIGEST_DIGITS, file_digest
from rcl.base.wording import counted, printable, some
from rcl.data.images.decode import Reading, picture_of, read_image, squared, why_unreadable
from rcl.data.images.form import Form
from rcl.data.messages import Tally
from rcl.data.own.columns import IMAGE_NAMES
from rcl.data.own.files import LeftOut, image_files
from rcl.data.own.sheet import column_key

Source = Path | bytes | Image.Image
Decoded = tuple[NDArray[np.uint8], Reading]
IN_MEMORY = Path("(in memory)")
CHANNELS = (1, 3, 4)
AT_ONCE = 5
_loading = Lock()  # the same PIL image may come twice, and loads when it is used


def sources_in(inputs: Iterable[Any], left_out: LeftOut) -> Iterator[Source]:
    """Each input is an image, a folder, or a collection of either."""
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            yield from image_files([Path(given)], left_out)
        elif is_one_image(given):
            yield source_of(given)
        else:
            yield from sources_in(image_column(given), left_out)


class Sources(Sequence[Source]):
    """One for each row of a collection, which is read only when it is asked for."""

    def __init__(self, rows: Any) -> None:
        is_one_array = getattr(rows, "ndim", 0) == 3 and rows.shape[2] in CHANNELS
        if is_one_array or isinstance(rows, str | os.PathLike | bytes | Image.Image):
            raise UserError("Give a list of images, even of one. rcl learn takes a folder.")
        column = image_column(rows)
        is_indexed = hasattr(column, "__len__") and hasattr(column, "__getitem__")
        self.rows = column if is_indexed else list(column)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: Any) -> Any:
        return source_of(self.rows[row])


def is_one_image(given: Any) -> bool:
    if isinstance(given, Image.Image | bytes | bytearray | memoryview | Mapping):
        return True
    if hasattr(given, "iloc") or hasattr(given, "column_names"):
        return False
    if hasattr(given, "__array__"):
        array = np.asarray(given)
        return not array.ndim or (array.ndim != 4 and array.dtype.kind not in "OUST")
    return not isinstance(given, Iterable)


def image_column(rows: Any) -> Any:
    """Of a pandas table or a Hugging Face data set. Other collections hold only images."""
    names = getattr(rows, "column_names", getattr(rows, "columns", None))
    if names is not None:
        usual = [name for name in names if column_key(str(name)) in IMAGE_NAMES]
        if len(found := usual or list(names)) != 1:
            raise UserError(f"Give the column of images alone. The table has {some(names)}.")
        rows = rows[found[0]]
    if hasattr(rows, "iloc"):  # whose own index may be in any order
        return rows.to_numpy()
    is_one_column = isinstance(rows, np.ndarray) and rows.shape[1:] == (1,)
    return rows[:, 0] if is_one_column else rows


def source_of(given: Any) -> Source:
    if isinstance(given, Mapping):  # a row of a data set, or an image as Parquet holds it
        keys = [key for key in given if key == "bytes" or column_key(str(key)) in IMAGE_NAMES]
        parts = [given[key] for key in sorted(keys, key=lambda key: key != "bytes")]
        if not (parts := [part for part in parts if part is not None]):
            raise UserError(f"No image is under any of the keys {some(given.keys())}.")
        return source_of(parts[0])
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser()
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    return given if isinstance(given, Image.Image) else image_of(np.asarray(given))


def name_of(source: Source) -> Path:
    return source if isinstance(source, Path) else IN_MEMORY


def digest_of(source: Source) -> str:
    """A file and its bytes have the same."""
    if isinstance(source, Path):
        return file_digest(source)
    if isinstance(source, Image.Image):
        with _loading:
            turn = source.getexif().get(ExifTags.Base.Orientation)
            source = (
                repr((source.mode, source.size, source.getpalette(), turn)).encode()
                + source.tobytes()
            )
    return hashlib.sha256(source).hexdigest()[:DIGEST_DIGITS]


def decoded(source: Source, form: Form) -> Decoded | str:
    """Its pixels, or why it has none."""
    try:
        if isinstance(source, Image.Image):
            with _loading:
                picture, traits = picture_of(source, form.decoding.version)
            return squared(picture, traits, *form)
        return read_image(source, *form)
    except Exception as error:  # each format's decoder has errors of its own
        return why_unreadable(error)


def all_decoded(
    sources: Iterable[Source], form: Form, batch_size: int, threads: int
) -> Iterator[tuple[Source, Decoded | str]]:
    """In their order, by several threads, and one batch at a time."""
    waiting = iter(sources)
    with ThreadPoolExecutor(threads) as pool:
        while batch := list(islice(waiting, batch_size)):
            yield from zip(batch, pool.map(partial(decoded, form=form), batch), strict=True)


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


def unreadable(faults: Sequence[str]) -> UserError:
    """Each is an image's name, with the cause in brackets."""
    return UserError(
        f"Cannot read {counted(len(faults), 'image')}: {some(faults, AT_ONCE)}.\n"
        "Correct what the brackets name, or take those images out."
    )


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
