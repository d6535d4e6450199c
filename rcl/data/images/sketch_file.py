"""What a run keeps of each picture, so that a later one knows it when its file is gone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.files import DamagedFileError
from rcl.base.tensor_files import load_arrays, save_arrays
from rcl.data.images.sketches import SKETCH_BYTES, Sketches
from rcl.data.labels import Labels
from rcl.record.folder import RunFolder
from rcl.record.migrations import SKETCHES_FORMAT, migrate_sketches


class Sketch(NamedTuple):
    """Its labels are those under which the model counts it, as a bit for each class."""

    cells: bytes
    positive: bytes = b""
    known: bytes = b""

    @property
    def is_learned(self) -> bool:
        return any(self.known)

    def overruled(self, positive: bytes, known: bytes) -> "Sketch":
        """Later labels win, and the classes that they do not mention keep theirs."""
        old_positive, old_known, new_positive, new_known = (
            int.from_bytes(bits, "little") for bits in (self.positive, self.known, positive, known)
        )
        merged = (old_positive & ~new_known | new_positive, old_known | new_known)
        size = max(len(self.known), len(known))
        return Sketch(self.cells, *(bits.to_bytes(size, "little") for bits in merged))


def packed(table: Tensor) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(table.numpy(), axis=1, bitorder="little")]


def labels_in(sketches: Sequence[Sketch], classes: int, *, multi_label: bool) -> Labels:
    def unpacked(rows: list[bytes]) -> Tensor:
        bits = np.unpackbits(table_of(rows), axis=1, count=classes, bitorder="little")
        return torch.from_numpy(bits).bool()

    labels = Labels.observe(unpacked([each.positive for each in sketches]))
    return labels.only(unpacked([each.known for each in sketches])) if multi_label else labels


def table_of(rows: Sequence[bytes]) -> NDArray[np.uint8]:
    width = max([1, *map(len, rows)])
    content = b"".join(row.ljust(width, b"\0") for row in rows)
    return np.frombuffer(content, np.uint8).reshape(len(rows), width)


def stacked(sketches: Iterable[Sketch]) -> Sketches:
    content = b"".join(sketch.cells for sketch in sketches)
    return np.frombuffer(content, np.uint8).reshape(-1, SKETCH_BYTES)


def write_sketches(folder: RunFolder, sketches: Mapping[int, Sketch]) -> None:
    if sketches:
        columns = map(table_of, zip(*sketches.values(), strict=True))
        arrays = {"ids": np.array([*sketches]), **dict(zip(Sketch._fields, columns, strict=True))}
        save_arrays(arrays, folder.sketches, SKETCHES_FORMAT)


def read_sketches(folder: RunFolder) -> dict[int, Sketch]:
    """None, where the run is older than this file or has lost it."""
    try:
        stored = migrate_sketches(load_arrays(folder.sketches, SKETCHES_FORMAT))
        stored["cells"] = stored["cells"].astype(np.uint8).reshape(-1, SKETCH_BYTES)
        rows = zip(stored["ids"].tolist(), *(stored[name] for name in Sketch._fields), strict=True)
        return {int(number): Sketch(*map(bytes, parts)) for number, *parts in rows}
    except (DamagedFileError, KeyError, TypeError, ValueError):
        return {}
