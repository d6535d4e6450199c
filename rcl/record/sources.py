"""Tell from sizes and times, without reading them, that a run's data files are unchanged."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rcl.base.errors import UserError
from rcl.base.files import read_json, stamp_names, write_json
from rcl.record.folder import RunFolder

SOURCES_FORMAT = 1

Stamps = dict[str, list[int]]  # by path under data_root: size and modification time


def stamp(files: Iterable[Path], data_root: Path) -> Stamps:
    prefix = f"{data_root.as_posix()}/"
    return stamp_names((file.as_posix().removeprefix(prefix) for file in files), data_root)


def remember_sources(folder: RunFolder, stamps: Stamps) -> None:
    with suppress(UserError):  # without the file, the next skip just reads the data again
        write_json({"files": stamps}, folder.sources, SOURCES_FORMAT, indent=None)


def compare_sources(folder: RunFolder, data_root: Path) -> Literal["same", "gone", "unsure"]:
    try:
        saved = read_json(folder.sources, SOURCES_FORMAT)["files"]
    except UserError:
        return "unsure"
    present = stamp_names(saved, data_root)
    if present == saved:
        return "same"
    return "unsure" if present else "gone"
