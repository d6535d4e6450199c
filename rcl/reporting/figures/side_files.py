"""The files beside result.json that some figures need. Each reader gives None for an absent one."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcl.base.files import DamagedFileError, read_json, with_known_format
from rcl.record.folder import BUFFER_COUNTS_FORMAT
from rcl.record.migrations import MANIFEST_FORMAT
from rcl.reporting import shapes
from rcl.reporting.runs import Run

ARRAYS_FORMAT = 1
Arrays = dict[str, NDArray[Any]]


def require(condition: object, path: Path) -> None:
    if not condition:
        raise DamagedFileError(f"Cannot read {path}: its parts do not fit together.")


def read_manifest(run: Run) -> dict[str, Any] | None:
    if not (path := run.folder.manifest).exists():
        return None
    manifest = shapes.checked(read_json(path, MANIFEST_FORMAT), shapes.MANIFEST, path)
    names, tasks = manifest["class_names"], manifest["tasks"]
    require(tasks and all(len(task["positives"]) == len(names) for task in tasks), path)
    require(all(task["classes"] and {*task["classes"]} <= {*names} for task in tasks), path)
    return manifest


def read_buffer_counts(run: Run) -> dict[str, NDArray[Any]] | None:
    """Each class's stored images after each task."""
    if not (path := run.folder.buffer_counts).exists():
        return None
    record = shapes.checked(read_json(path, BUFFER_COUNTS_FORMAT), shapes.BUFFER_COUNTS, path)
    names, counts = record["class_names"], record["counts"]
    require(counts and all(len(row) == len(names) for row in counts), path)
    return dict(zip(names, np.transpose(counts), strict=True))


def read_arrays(path: Path, **dimensions: int) -> Arrays | None:
    """The named arrays, which have a row of numbers for each image."""
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            with_known_format({"format": archive["format"].item()}, path, ARRAYS_FORMAT)
            arrays = {name: archive[name].astype(np.float32) for name in dimensions}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFileError(f"Cannot read {path}: {error}.") from error
    require(all(arrays[name].ndim == count for name, count in dimensions.items()), path)
    require(len({len(array) for array in arrays.values()}) == 1, path)
    return arrays
