"""Versioned files that are written whole or not at all."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError

DIGEST_DIGITS = 24
PAUSES_SECONDS = (0.05, 0.2, 0.5)  # a virus scanner or an indexer lets go of a file this soon


class DamagedFileError(UserError):
    """A stored file cannot be read back."""


class FileInUseError(UserError):
    """Windows lets nobody replace or delete a file that a program such as Excel has open."""


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot create {path}: {error.strerror}. Set out to a folder that can be written."
        ) from error


def atomic_write(path: Path, content: bytes, *, keep_old_as: Path | None = None) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            move(path, keep_old_as)
        move(partial, path)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)


def move(source: Path, path: Path) -> None:
    change(path, lambda: source.replace(path))


def remove(path: Path) -> None:
    change(path, lambda: path.unlink(missing_ok=True))


def change(path: Path, action: Callable[[], object]) -> None:
    for pause in (0, *PAUSES_SECONDS):
        time.sleep(pause)
        try:
            action()
            return
        except OSError as error:
            if not (isinstance(error, PermissionError) and on_windows()):
                raise unwritable(path, error) from error
    raise FileInUseError(
        f"Cannot replace {path}, as it is read-only or open in another program.\n"
        "Close it and repeat the command: what was saved before is intact."
    )


def on_windows() -> bool:
    return sys.platform == "win32"


def unwritable(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot write {path}: {error.strerror}.\n"
        "Correct that and repeat the command: what was saved before is intact."
    )


def write_json(record: Mapping[str, Any], path: Path, version: int, indent: int | None = 1) -> None:
    record = {"format": version, **record}
    text = json.dumps(record, indent=indent, allow_nan=False, ensure_ascii=False)
    atomic_write(path, f"{text}\n".encode())


def read_json(path: Path, version: int) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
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


def file_digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:DIGEST_DIGITS]


def stamp_names(names: Iterable[str], root: Path, parts: int = 2) -> dict[str, list[int]]:
    """The size, modification time and, with three parts, change time of each file that exists."""
    stamps, start = {}, str(root)
    for name in names:
        with suppress(OSError):
            # A Path for each of 100,000 images would take longer than a skip may.
            stat = os.stat(os.path.join(start, name))  # noqa: PTH116, PTH118
            stamps[name] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns][:parts]
    return stamps
