"""The features that one frozen backbone gave, on disk, by the digests of their images.

SQLite keeps each write whole under a kill, and apart from the writes of parallel jobs. A cache that
is damaged or full costs time and never a result.
"""

import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from rcl.data.own.parquet import TABLES_FOLDER

FEATURES_FOLDER = "features"  # under cache_root
CACHE_FORMAT = 1  # it is part of the file's name, so each format has its own cache
TABLE = "CREATE TABLE IF NOT EXISTS features (digest BLOB PRIMARY KEY, checksum INT, row BLOB)"
PATCHES = b"p"  # after an image's digest, the key of its patches
BUSY_SECONDS = 600
DIGESTS_PER_QUERY = 500
SHARES = 64  # of all digests. One job at a time embeds the images of a share
KINDS = {
    "images": "*/pixels.u8",
    "features": f"{FEATURES_FOLDER}/*/features*.sqlite",
    "tables": f"{TABLES_FOLDER}/*/*",
}


class FeatureCache:
    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self.folder, self.tell = folder, tell
        self.file = folder / f"features{CACHE_FORMAT}.sqlite"
        self.is_writable = True
        self._is_damaged = False

    def held(self, digests: Sequence[bytes]) -> set[bytes]:
        return {digest for (digest,) in self._select("digest", digests)}

    def read(self, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        """The rows that are there and intact."""
        rows = {}
        for digest, checksum, row in self._select("digest, checksum, row", digests):
            if isinstance(row, bytes) and checksum == checksum_of(digest, row):
                rows[digest] = row
            else:
                self._tell_damage()
        return rows

    def write(self, rows: Mapping[bytes, bytes]) -> None:
        if not self.is_writable:
            return
        entries = [(digest, checksum_of(digest, row), row) for digest, row in rows.items()]
        with self._failures_told():
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._connected() as database, database:
                database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", entries)

    def erase(self, digests: Sequence[bytes]) -> None:
        """The file is written anew, as SQLite leaves old copies of a row in its free space."""
        if held := self.held([*digests, *(digest + PATCHES for digest in digests)]):
            try:
                with self._connected() as database:
                    database.execute("PRAGMA secure_delete=ON")
                    with database:
                        database.executemany("DELETE FROM features WHERE digest = ?", zip(held))
                    database.execute("VACUUM")
            except sqlite3.Error:
                self.file.unlink()

    @contextmanager
    def claimed(self, digests: Sequence[bytes], wait: float) -> Iterator[bool]:
        """Whether no other job is embedding these images. A killed job's claim ends with it."""
        with ExitStack() as locks:
            is_free = True
            with self._failures_told():
                try:
                    for share in sorted({digest[0] * SHARES // 256 for digest in digests}):
                        locks.enter_context(FileLock(self.folder / f"{share}.lock", timeout=wait))
                except Timeout:
                    is_free = False
            yield is_free

    def _select(self, columns: str, digests: Sequence[bytes]) -> list[Any]:
        found: list[Any] = []
        with self._failures_told():
            if self.file.exists():
                with self._connected() as database:
                    for start in range(0, len(digests), DIGESTS_PER_QUERY):
                        some = digests[start : start + DIGESTS_PER_QUERY]
                        marks = ",".join("?" * len(some))
                        query = f"SELECT {columns} FROM features WHERE digest IN ({marks})"
                        found += database.execute(query, some)
        return found

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        database = sqlite3.connect(self.file, timeout=BUSY_SECONDS)
        with closing(database):  # also after a fault, or Windows would not let the file be deleted
            database.execute("PRAGMA synchronous=OFF")  # the checksums catch what a power cut does
            database.execute(TABLE)
            yield database

    @contextmanager
    def _failures_told(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            if isinstance(error, OSError) or is_about_the_disk(error):
                if self.is_writable:
                    self.tell(
                        f"Cannot write the feature cache {self.folder}: "
                        f"{getattr(error, 'strerror', None) or error}. The run goes on, and embeds "
                        "the other images whenever it needs them. Make room, or set cache_root."
                    )
                self.is_writable = False
                return
            self._tell_damage()
            with suppress(OSError):
                self.file.unlink()

    def _tell_damage(self) -> None:
        if not self._is_damaged:
            self._is_damaged = True
            self.tell(f"The feature cache {self.folder} is damaged, so images are embedded again.")


def checksum_of(digest: bytes, row: bytes) -> int:
    return zlib.crc32(row, zlib.crc32(digest))


def is_about_the_disk(error: Exception) -> bool:
    causes = ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "BUSY", "LOCKED", "NOLFS")
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(causes)


class CacheEntry(NamedTuple):
    kind: str
    folder: Path
    size: int  # in bytes
    changed: float

    def delete(self) -> None:
        shutil.rmtree(self.folder)


def cache_entries(root: Path) -> list[CacheEntry]:
    entries = []
    for kind, pattern in KINDS.items():
        for folder in sorted({file.parent for file in root.glob(pattern)}):
            files = [file.stat() for file in folder.iterdir() if file.is_file()]
            size, changed = sum(f.st_size for f in files), max(f.st_mtime for f in files)
            entries.append(CacheEntry(kind, folder, size, changed))
    return entries
