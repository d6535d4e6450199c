"""The one SQLite file of a model. A kill, a full disk or a second command leaves it whole."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError, with_known_format
from rcl.features.cache import is_about_the_disk
from rcl.record.migrations import LEDGER_FORMAT
from rcl.record.model_folder import LEDGER

APPLICATION_ID = int.from_bytes(b"rclM")
PAGE_BYTES = 2**15
# Readers wait only for an edit that is larger. SQLite would take a multiple of 256 for "never".
UNSPILLED_PAGES = 4000
PIECE_BYTES = 2**27  # of a blob, as SQLite takes no value over 1 GB
BUSY_MILLISECONDS, POLL_MILLISECONDS = 600_000, 200
SCHEMA = Path(__file__).with_name("schema.sql")


class Database:
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self.connection, self.folder = connection, folder
        self.execute = connection.execute
        with self.failures_told():
            for pragma in (
                f"busy_timeout={BUSY_MILLISECONDS}",
                f"page_size={PAGE_BYTES}",
                f"cache_spill={UNSPILLED_PAGES}",
                "secure_delete=ON",
                "trusted_schema=OFF",
            ):
                self.execute(f"PRAGMA {pragma}")

    @classmethod
    def in_memory(cls, original: sqlite3.Connection | None = None) -> Self:
        database = cls(connect(":memory:"), Path("The classifier"))
        if original:
            original.backup(database.connection)
        return database

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, *, may_be_new: bool = False) -> Iterator[Self]:
        """A new folder that gets no version is taken away again."""
        file, is_new_folder = folder / LEDGER, not folder.exists()
        if not file.is_file() and not may_be_new:
            raise UserError(f"{folder} is no model that rcl learn has made. Check the path.")
        is_empty = is_new_folder or (folder.is_dir() and not any(folder.iterdir()))
        if not is_empty and not file.is_file():
            raise UserError(
                f"{folder} exists and is no model, so it is left alone. "
                "Give a new folder, or one that rcl learn has made."
            )
        folder.mkdir(parents=True, exist_ok=True)
        if is_new_file := not file.exists():
            file.touch()
        try:
            with closing(connect(file)) as connection:
                yield cls(connection, folder)
        finally:
            with suppress(OSError):
                if is_new_file and is_unused(file):
                    file.unlink()
                    if is_new_folder:
                        folder.rmdir()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """All that is read within it is of one moment."""
        if self.connection.in_transaction:
            yield
            return
        with self.failures_told(), self.connection:
            self.execute("BEGIN")
            if self.is_empty():
                raise UserError(f"{self.folder} has no version yet. Repeat its rcl learn.")
            yield

    @contextmanager
    def writing(self, tell: Callable[[str], None]) -> Iterator[None]:
        """All or nothing, and one command at a time."""
        with self.failures_told(), self.connection:
            self.execute(f"PRAGMA busy_timeout={POLL_MILLISECONDS}")
            if not self._began():
                tell(f"Waiting for another command that is changing {self.folder}.")
                while not self._began():  # in short waits, between which Ctrl-C is heard
                    pass
            self.execute(f"PRAGMA busy_timeout={BUSY_MILLISECONDS}")
            if self.is_empty() or self.value("PRAGMA user_version") < LEDGER_FORMAT:
                for statement in SCHEMA.read_text("utf-8").split(";\n"):
                    self.execute(statement)
                self.execute(f"PRAGMA application_id={APPLICATION_ID}")
                self.execute(f"PRAGMA user_version={LEDGER_FORMAT}")
            yield

    def _began(self) -> bool:
        try:
            self.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
        return self.connection.in_transaction

    def is_empty(self) -> bool:
        if not self.value("SELECT count(*) FROM sqlite_master"):
            return True
        is_own = self.value("PRAGMA application_id") == APPLICATION_ID
        header = {"format": self.value("PRAGMA user_version")} if is_own else None
        with_known_format(header, self.folder / LEDGER, LEDGER_FORMAT)
        return False

    @contextmanager
    def failures_told(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if is_about_the_disk(error):
                raise UserError(
                    f"Cannot use {self.folder}: {error}.\n"
                    "Correct that and repeat the command: the last whole version is intact."
                ) from error
            raise DamagedFileError(f"Cannot read {self.folder / LEDGER}: {error}.") from error

    def value(self, query: str, *parameters: Any) -> Any:
        row = self.execute(query, parameters).fetchone()
        return row and row[0]

    def fact(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: Any) -> None:
        if self.fact(name) != value:
            self.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def blob(self, name: str) -> bytes:
        pieces = self.execute("SELECT content FROM blobs WHERE name = ? ORDER BY start", [name])
        return b"".join(piece for (piece,) in pieces)

    def set_blob(self, name: str, content: bytes) -> None:
        """An empty one is deleted."""
        self.execute("DELETE FROM blobs WHERE name = ?", [name])
        for start in range(0, len(content), PIECE_BYTES):
            piece = memoryview(content)[start : start + PIECE_BYTES]
            self.execute("INSERT INTO blobs VALUES (?, ?, ?)", (name, start, piece))


def connect(file: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(file, isolation_level=None, check_same_thread=False)


def is_unused(file: Path) -> bool:
    """Whether it is empty, and no other command has begun to fill it."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(file, timeout=0)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        return not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
    return False
