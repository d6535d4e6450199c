"""All that a model is a function of, version by version. `schema.sql` has the tables."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError
from rcl.classifier.database import Database
from rcl.classifier.marks import Marks, as_bytes, classes_in
from rcl.data.images.cache_files import Stamp, is_unchanged
from rcl.record.migrations import migrate_embedder

IN_VERSION = "first <= :number AND (last IS NULL OR last >= :number)"


@dataclass(kw_only=True)
class Version:
    """In `targets`, the empty name stands for every class that has none of its own."""

    number: int = 0
    id: str = ""
    time: str = ""
    change: str = ""
    images: int = 0
    classes: int = 0
    score: float | None = None
    embedder: int = 0
    targets: dict[str, Any] = field(default_factory=dict)
    shares: str | dict[str, float] | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    named: list[str] = field(default_factory=list)  # the classes that need no image
    descriptions: dict[str, str] = field(default_factory=dict)


class Label(NamedTuple):
    marks: Marks
    group: str = ""
    split: str = ""  # train, test, or "" where the user has not said


class Embedding(NamedTuple):
    id: int
    likeness: bytes
    outline: bytes
    copies: int


class Column(NamedTuple):
    """What each embedding has."""

    table: str
    name: str
    dtype: str


FEATURES = Column("features", "row", "<f2")
POOLINGS, GRIDS = Column("patches", "poolings", "<f2"), Column("patches", "grid", "i1")


class Site(NamedTuple):
    """Sums that were merged."""

    source: str
    model: str  # the id of the model that shared them
    blob: str
    images: int
    mean: list[float]  # its first few values, by which the same images are recognised
    class_names: list[str]  # as they are called here


class Ledger(Database):
    @property
    def multi_label(self) -> bool:
        return bool(self.fact("multi_label"))

    def versions(self) -> list[Version]:
        rows = self.execute("SELECT record FROM versions ORDER BY number")
        return [Version(**json.loads(record)) for (record,) in rows]

    def version(self, number: int | None = None) -> Version:
        """By default the latest, which is number 0 while there is none."""
        latest = self.value("SELECT max(number) FROM versions") or 0
        record = self.value("SELECT record FROM versions WHERE number = ?", number or latest)
        if number is not None and not (number and record):
            raise UserError(f"{self.folder} has no version {number}. It has 1 to {latest}.")
        return Version(**json.loads(record or "{}"))

    def add_version(self, version: Version) -> None:
        record = json.dumps(asdict(version))
        self.execute("INSERT INTO versions VALUES (?, ?)", (version.number, record))

    def class_ids(self, new: Iterable[str] = ()) -> dict[str, int]:
        for name in new:
            self.execute("INSERT OR IGNORE INTO classes (name) VALUES (?)", [name])
        return dict(self.execute("SELECT name, id FROM classes"))

    def labels(self, number: int) -> dict[str, Label]:
        """By digest, in the order of the digests."""
        query = f"SELECT digest, positive, known, grouping, split FROM labels WHERE {IN_VERSION}"
        rows = self.execute(f"{query} ORDER BY digest", {"number": number})
        return {digest: Label(Marks.of(p, k), group, split) for digest, p, k, group, split in rows}

    def set_labels(self, number: int, labels: Mapping[str, Label | None]) -> None:
        """From this version on. None takes the picture out."""
        self.connection.executemany(
            "UPDATE labels SET last = ? WHERE digest = ? AND last IS NULL",
            ((number - 1, digest) for digest in labels),
        )
        self.connection.executemany(
            "INSERT INTO labels VALUES (?, ?, NULL, ?, ?, ?, ?)",
            (
                (digest, number, *map(as_bytes, label.marks), label.group, label.split)
                for digest, label in labels.items()
                if label
            ),
        )

    def statements(self, origin: str) -> dict[str, Marks]:
        query = "SELECT digest, positive, known FROM statements WHERE origin = ?"
        return {digest: Marks.of(p, k) for digest, p, k in self.execute(query, [origin])}

    def set_statements(self, origin: str, marks: Mapping[str, Marks]) -> None:
        rows = ((origin, digest, *map(as_bytes, each)) for digest, each in marks.items())
        self.connection.executemany("REPLACE INTO statements VALUES (?, ?, ?, ?)", rows)

    def sources(self) -> dict[str, str]:
        return dict(self.execute("SELECT digest, source FROM pictures"))

    def add_pictures(self, sources: Mapping[str, str]) -> None:
        query = "INSERT OR IGNORE INTO pictures VALUES (?, ?)"
        self.connection.executemany(query, sources.items())

    def files(self) -> "Files":
        rows = self.execute("SELECT path, digest, stamp FROM files ORDER BY rowid")
        return Files((os.fsdecode(path), digest, stamp) for path, digest, stamp in rows)

    def add_files(self, files: Iterable[tuple[str, str, Stamp]]) -> None:
        rows = ((os.fsencode(path), digest, str(stamp)) for path, digest, stamp in files)
        self.connection.executemany("REPLACE INTO files VALUES (?, ?, ?)", rows)

    def embedders(self) -> dict[int, dict[str, Any]]:
        rows = self.execute("SELECT id, description FROM embedders")
        return {number: migrate_embedder(json.loads(text)) for number, text in rows}

    def add_embedder(self, description: Mapping[str, Any], network: bytes) -> int:
        added = self.execute("INSERT INTO embedders VALUES (NULL, ?)", [json.dumps(description)])
        self.set_blob(f"network {added.lastrowid}", network)
        return added.lastrowid or 0

    def embeddings(self, embedder: int) -> dict[str, Embedding]:
        query = "SELECT digest, id, likeness, outline, copies FROM embeddings WHERE embedder = ?"
        return {row[0]: Embedding._make(row[1:]) for row in self.execute(query, [embedder])}

    def next_embedding(self) -> int:
        return 1 + (self.value("SELECT max(max(id, copies)) FROM embeddings") or 0)

    def add_embeddings(
        self, embedder: int, embeddings: Mapping[str, Embedding], features: NDArray[np.float16]
    ) -> None:
        self.connection.executemany(
            "INSERT INTO embeddings VALUES (?, ?, ?, ?, ?, ?)",
            ((each.id, digest, embedder, *each[1:]) for digest, each in embeddings.items()),
        )
        pairs = zip(embeddings.values(), features, strict=True)
        rows = ((each.id, row.astype("<f2").tobytes()) for each, row in pairs)
        self.connection.executemany("INSERT INTO features VALUES (?, ?)", rows)

    def set_patches(self, first: int, poolings: NDArray[Any], grids: NDArray[np.int8]) -> None:
        """Of the embeddings from this id on."""
        pairs = enumerate(zip(poolings.astype("<f2"), grids, strict=True), first)
        rows = ((number, pooling.tobytes(), grid.tobytes()) for number, (pooling, grid) in pairs)
        self.connection.executemany("REPLACE INTO patches VALUES (?, ?, ?)", rows)

    def texts(self, embedder: int) -> dict[str, NDArray[np.float32]]:
        if not self.embedders()[embedder]["reads_names"]:
            return {}
        rows = self.execute("SELECT text, row FROM texts WHERE embedder = ?", [embedder])
        return {text: np.frombuffer(row, "<f4") for text, row in rows}

    def add_texts(self, embedder: int, texts: Sequence[str], directions: NDArray[Any]) -> None:
        pairs = zip(texts, directions.astype("<f4"), strict=True)
        rows = ((embedder, text, direction.tobytes()) for text, direction in pairs)
        self.connection.executemany("REPLACE INTO texts VALUES (?, ?, ?)", rows)

    def set_copies(self, numbers: Mapping[int, int]) -> None:
        """By the embeddings' ids."""
        query = "UPDATE embeddings SET copies = ? WHERE id = ?"
        self.connection.executemany(query, zip(numbers.values(), numbers, strict=True))

    def rows(self, column: Column, ids: Sequence[int], shape: Sequence[int]) -> NDArray[Any]:
        """`shape` is that of one row."""
        rows, places = np.empty((len(ids), *shape), column.dtype), defaultdict(list)
        for place, number in enumerate(ids):
            places[number].append(place)
        among = "id IN (SELECT value FROM json_each(?))"
        query = f"SELECT id, {column.name} FROM {column.table} WHERE {among}"
        content, size = rows.reshape(-1).view(np.uint8).data, math.prod(shape) * rows.itemsize
        for number, row in self.execute(query, [json.dumps(ids)]):
            for place in places.pop(number) if len(row) == size else ():
                content[place * size : (place + 1) * size] = row
        if places:
            raise DamagedFileError(f"Cannot read {self.folder}: features are missing from it.")
        return rows

    def sites(self, number: int | None = None) -> list[Site]:
        """Of one version, or of all."""
        query = f"SELECT record FROM sites WHERE :number IS NULL OR {IN_VERSION}"
        return sorted(Site(*json.loads(row)) for (row,) in self.execute(query, {"number": number}))

    def set_sites(self, number: int, sites: Iterable[Site]) -> None:
        self.execute("UPDATE sites SET last = ? WHERE last IS NULL", [number - 1])
        rows = [(number, json.dumps(site)) for site in sites]
        self.connection.executemany("INSERT INTO sites VALUES (?, NULL, ?)", rows)

    def likenesses(self, digests: Collection[str]) -> list[bytes]:
        """At every size at which these were embedded."""
        rows = self.execute("SELECT digest, likeness FROM embeddings")
        return [likeness for digest, likeness in rows if digest in digests]

    def erase_pictures(self, digests: Collection[str]) -> None:
        among, listed = "digest IN (SELECT value FROM json_each(?))", json.dumps([*digests])
        self._erase_fits(self.value(f"SELECT min(first) FROM labels WHERE {among}", listed))
        own = f"SELECT id FROM embeddings WHERE {among}"
        for table in ("features", "patches"):
            self.execute(f"DELETE FROM {table} WHERE id IN ({own})", [listed])
        for table in ("embeddings", "labels", "statements", "files", "pictures"):
            self.execute(f"DELETE FROM {table} WHERE {among}", [listed])

    def erase_site(self, source: str) -> None:
        for site in self.sites():
            if site.source == source:
                self.set_blob(site.blob, b"")
        own = "json_extract(record, '$[0]') = ?"
        self._erase_fits(self.value(f"SELECT min(first) FROM sites WHERE {own}", source))
        self.execute(f"DELETE FROM sites WHERE {own}", [source])

    def erase_class(self, name: str) -> None:
        """The labels of a multi-label class, whose pictures stay."""
        others = ~(1 << self.class_ids()[name])
        self.connection.create_function(
            "without_class", 1, lambda bits: as_bytes(int.from_bytes(bits, "little") & others)
        )
        changes = "positive = without_class(positive), known = without_class(known)"
        for table in ("labels", "statements"):
            self.execute(f"UPDATE {table} SET {changes}")
        self._erase_fits(1)

    def erase_unused_classes(self) -> None:
        query = "SELECT positive, known FROM labels UNION SELECT positive, known FROM statements"
        ids = self.class_ids()
        used = {*classes_in(starmap(Marks.of, self.execute(query)), ids)}
        unused = [number for name, number in ids.items() if name not in used]
        self.connection.executemany("DELETE FROM classes WHERE id = ?", zip(unused))

    def _erase_fits(self, since: int | None) -> None:
        """Their weights follow from what is erased. They are fitted again when they are used."""
        self.set_fact("has_remains", True)
        for number in range(since, self.version().number + 1) if since else ():
            self.set_blob(f"fit {number}", b"")


class Files:
    """Where the pictures have been seen. A path may have held several, one after the other."""

    def __init__(self, rows: Iterable[tuple[str, str, str]]) -> None:
        self.rows = list(rows)
        self.latest = {path: (digest, stamp) for path, digest, stamp in self.rows}
        self._paths: dict[str, list[tuple[str, str]]] = {}

    def path(self, digest: str) -> str:
        """Where it is, or else where it last was, if it ever had a file."""
        return self.in_place(digest) or next((path for path, _ in self._seen(digest)), "")

    def in_place(self, digest: str) -> str | None:
        for path, stamp in self._seen(digest):
            if is_unchanged(path, None if stamp == "None" else json.loads(stamp), digest):
                return path
        return None

    def _seen(self, digest: str) -> list[tuple[str, str]]:
        if not self._paths:
            for path, own, stamp in reversed(self.rows):
                self._paths.setdefault(own, []).append((path, stamp))
        return self._paths.get(digest, [])
