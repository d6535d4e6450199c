"""Versioned files that are written whole or not at all."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError


class DamagedFileError(UserError):
    """A stored file cannot be read back."""


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot create {path}: {error.strerror}. Set out to a folder that can be written."
        ) from error


def write_whole(path: Path, content: bytes, *, keep_old_as: Path | None = None) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise UserError(
            f"Cannot write {path}: {error.strerror}.\n"
            "Mend that and repeat the command: what was saved before is intact."
        ) from error


def write_json(record: Mapping[str, Any], path: Path, version: int, indent: int | None = 1) -> None:
    record = {"format": version, **record}
    text = json.dumps(record, indent=indent, allow_nan=False, ensure_ascii=False)
    write_whole(path, f"{text}\n".encode())


def read_json(path: Path, version: int) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DamagedFileError(f"Cannot read {path}: {error}.") from error
    return with_known_format(record, path, version)


def with_known_format(record: Any, path: Path, version: int) -> dict[str, Any]:
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise DamagedFileError(f"Cannot read {path}: it is not a file that rcl wrote.")
    if record["format"] > version:
        raise UserError(
            f"{path} has format {record['format']}, and this rcl reads up to {version}. "
            "Upgrade rcl."
        )
    return record


def stamp_names(names: Iterable[str], root: Path) -> dict[str, list[int]]:
    """The size and modification time of each file under `root` that exists."""
    stamps, start = {}, str(root)
    for name in names:
        with suppress(OSError):
            # A Path for each of 100,000 images would take longer than a skip may.
            stat = os.stat(os.path.join(start, name))  # noqa: PTH116, PTH118
            stamps[name] = [stat.st_size, stat.st_mtime_ns]
    return stamps
