"""A run's sketches on disk, by which later runs and `rcl.predict` know its pictures."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rcl.base.files import DamagedFileError
from rcl.base.tensor_files import load_arrays, save_arrays
from rcl.data.images.sketches import SKETCH_BYTES, Sketches
from rcl.record.folder import RunFolder

SKETCHES_FORMAT = 1


class Sketch(NamedTuple):
    """What a later run needs to know a copy of a picture, when the file is gone."""

    cells: bytes  # a row of sketches.sketch
    label: int = -1  # its class, in a single-label stream


def write_sketches(folder: RunFolder, sketches: Mapping[int, Sketch]) -> None:
    if sketches:
        labels = np.array([sketch.label for sketch in sketches.values()])
        arrays = {"ids": np.array([*sketches]), "labels": labels, "cells": stacked(sketches)}
        save_arrays(arrays, folder.sketches, SKETCHES_FORMAT)


def read_sketches(folder: RunFolder) -> dict[int, Sketch]:
    """None, where the run is older than this file or has lost it."""
    try:
        stored = load_arrays(folder.sketches, SKETCHES_FORMAT)
        cells = stored["cells"].astype(np.uint8).reshape(-1, SKETCH_BYTES)
        rows = zip(stored["ids"].tolist(), cells, stored["labels"].tolist(), strict=True)
        return {int(number): Sketch(row.tobytes(), int(label)) for number, row, label in rows}
    except (DamagedFileError, KeyError, TypeError, ValueError):
        return {}


def stacked(*parts: Mapping[int, Sketch]) -> Sketches:
    content = b"".join(sketch.cells for part in parts for sketch in part.values())
    return np.frombuffer(content, np.uint8).reshape(-1, SKETCH_BYTES)
