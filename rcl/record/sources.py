"""Tell from sizes and times, without reading them, that a run's data files are unchanged."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rcl.base.errors import UserError
from rcl.base.files import read_json, stamp_names, write_json
from rcl.record.folder import RunFolder

SOURCES_FORMAT = 2  # 1 had no change time, which tells of a copy that kept the other time

Stamps = dict[str, list[int]]  # by path under data_root: size, modification time and change time


def stamp(files: Iterable[Path], data_root: Path) -> Stamps:
    prefix = f"{data_root.as_posix()}/"
    return stamp_names((file.as_posix().removeprefix(prefix) for file in files), data_root, 3)


def remember_sources(folder: RunFolder, stamps: Stamps) -> None:
    with suppress(UserError):  # without the file, the next skip just reads the data again
        write_json({"files": stamps}, folder.sources, SOURCES_FORMAT, indent=None)


def compare_sources(folder: RunFolder, data_root: Path) -> Literal["same", "gone", "unsure"]:
    try:
        record = read_json(folder.sources, SOURCES_FORMAT)
    except UserError:
        return "unsure"
    saved = record["files"]
    present = stamp_names(saved, data_root, 2 if record["format"] == 1 else 3)
    if present == saved:
        return "same"
    return "unsure" if present else "gone"
