"""The two files of an image cache: rows of pixels, and an index that says whose each row is.

The index is replaced whole, after its rows are on disk, so a kill costs one batch at most. Rows are
added at the end, and taken out by writing a new file, so those of a running job never change.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from rcl.base.files import DamagedFileError, file_digest, read_json, write_json

INDEX_FORMAT = 3  # it is part of the folder's name, so each release has its own cache
CLOCK_TICK_NS = 2 * 10**9  # of the coarsest file systems

Stamp = list[int] | None
Index = dict[str, list[Any]]  # by file name: its row, stamp, identity and reading


class CacheFiles:
    """Read and change them under `lock`."""

    def __init__(self, folder: Path, row_bytes: int = 0) -> None:
        """A folder that has an index knows its `row_bytes`."""
        self.folder, self.row_bytes, self.index = folder, row_bytes, Index()
        self.pixels, self.lock = folder / "pixels.u8", FileLock(folder / ".lock")

    @property
    def rows_on_disk(self) -> int:
        return self.pixels.stat().st_size // self.row_bytes if self.pixels.exists() else 0

    def read_index(self) -> None:
        self.index = {}
        # A cache that is lost or cut short is made again.
        with suppress(DamagedFileError, KeyError, TypeError, ValueError, AttributeError):
            stored = read_json(self.folder / "index.json", INDEX_FORMAT)
            self.row_bytes = self.row_bytes or stored["row_bytes"]
            rows = self.rows_on_disk
            self.index = {
                name: [row, stamp, identity, reading]
                for name, (row, stamp, identity, reading) in stored["files"].items()
                if 0 <= row < rows
            }

    def write_index(self) -> None:
        record = {"row_bytes": self.row_bytes, "files": self.index}
        write_json(record, self.folder / "index.json", INDEX_FORMAT, indent=None)

    def forget_changed(self, root: Path, present: frozenset[str] = frozenset()) -> bool:
        """Erase the pixels of files that are gone or replaced. Returns whether there were any."""
        for name in self.index.keys() - present:
            _, stamp, (digest, *_), _ = self.index[name]
            if not is_unchanged(os.path.join(root, name), stamp, digest):  # noqa: PTH118
                del self.index[name]
        return self.erase_unlisted()

    def read_rows(self, rows: Iterable[int]) -> Iterator[bytes]:
        with self.pixels.open("rb") as file:
            for row in rows:
                file.seek(row * self.row_bytes)
                yield file.read(self.row_bytes)

    def erase_unlisted(self) -> bool:
        if not self.row_bytes or self.rows_on_disk == len(self.index):
            return False
        partial = self.pixels.with_suffix(".partial")
        try:
            with partial.open("wb") as new:
                new.writelines(self.read_rows(row for row, *_ in self.index.values()))
            partial.replace(self.pixels)
        except OSError:  # the disk is full, or a job on Windows has it open: the next run does it
            partial.unlink(missing_ok=True)
        else:
            for row, entry in enumerate(self.index.values()):
                entry[0] = row
        self.write_index()
        return True


def is_unchanged(file: str, stamp: Stamp, digest: str) -> bool:
    """Where a stamp leaves doubt, the content decides."""
    with suppress(OSError, ValueError):
        return bool(stamp and stamp == stamp_of(file)) or file_digest(Path(file)) == digest
    return False


def stamp_of(file: str) -> Stamp:
    """What changes with a file's content. None if a further change might leave it as it is.

    Archivers and copiers restore the time of modification, but they cannot restore the last two.
    """
    with suppress(OSError, ValueError):
        stat = os.stat(file)  # noqa: PTH116 (a Path for each file would take longer than this)
        if abs(time.time_ns() - stat.st_ctime_ns) >= CLOCK_TICK_NS:
            return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
    return None
