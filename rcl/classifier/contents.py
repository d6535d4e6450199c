"""One version as arrays: what it trains on, what it only scores, and the sites' sums."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.tensor_files import load_tensors, tensor_file
from rcl.classifier.ledger import (
    FEATURES,
    GRIDS,
    POOLINGS,
    Column,
    Embedding,
    Label,
    Ledger,
    Site,
    Version,
)
from rcl.classifier.marks import names_in
from rcl.data.labels import PackedLabels
from rcl.data.own.copies import without_scenes
from rcl.data.own.listing import MAX_CELLS, MAX_CLASSES, natural_order
from rcl.data.own.splits import linked_rows
from rcl.discriminant.sample import Sample, Spread, Sums, empty_moments
from rcl.record.migrations import LEDGER_FORMAT, SUMS_FORMAT, migrate_sums

MOST_LOADED = 2**27  # values of features


class Roster:
    """Each picture's part in a version. Rows follow the digests, and not the order of arrival."""

    def __init__(self, ledger: Ledger, version: Version) -> None:
        labels, embeddings = ledger.labels(version.number), ledger.embeddings(version.embedder)
        self.version, self.multi_label = version, ledger.multi_label
        self.digests, self.labels = list(labels), list(labels.values())
        self.embeddings = [embeddings[digest] for digest in labels]
        self.class_ids, self.sites = ledger.class_ids(), ledger.sites(version.number)
        self.pictures = pictures_of(self.labels, self.embeddings)
        self.units, self.splits = [0] * len(labels), ["train"] * len(labels)
        groups = [label.group for label in self.labels]
        for unit, rows in enumerate(linked_rows(groups, self.pictures)):
            said = {self.labels[row].split for row in rows}
            for row in rows:
                self.units[row] = unit
                if "test" in said and "train" not in said:
                    self.splits[row] = "test"
                elif self.labels[row].split == "test":
                    self.splits[row] = "unused"
        first: dict[Hashable, int] = {}
        keys = zip(self.pictures, (label.marks for label in self.labels), self.splits, strict=True)
        self.stand_ins = [first.setdefault(key, row) for row, key in enumerate(keys)]
        self.trained, self.tested = (
            [row for row in first.values() if self.splits[row] == split]
            for split in ("train", "test")
        )
        shown = reduce(or_, {self.labels[row].marks.positive for row in self.trained}, 0)
        names = {*names_in(shown, self.class_ids), *version.named}.union(
            *(s.class_names for s in self.sites)
        )
        if self.multi_label and not shown and not self.sites:  # a name alone gives no threshold
            names = set()
        self.class_names = sorted(names, key=natural_order)

    def trained_key(self) -> str:
        digests = "".join(self.digests[row] for row in self.trained)
        return hashlib.sha256(f"{self.version.embedder} {digests}".encode()).hexdigest()

    def ids(self, rows: Sequence[int]) -> list[int]:
        return [self.embeddings[row].id for row in rows]

    def labels_and_units(self, rows: Sequence[int]) -> tuple[PackedLabels, Tensor]:
        return self.packed(rows), torch.tensor([self.units[row] for row in rows], dtype=torch.int64)

    def packed(self, rows: Sequence[int]) -> PackedLabels:
        nobody = 1 + max(self.class_ids.values(), default=0)  # the bit of a class of sites alone
        width = nobody // 8 + 1

        def table(values: Iterable[int]) -> NDArray[np.uint8]:
            content = b"".join(bits.to_bytes(width, "little") for bits in values)
            return np.frombuffer(content, np.uint8).reshape(len(rows), width)

        marks = [self.labels[row].marks for row in rows]
        known = table(each.known for each in marks) if self.multi_label else None
        columns = np.array([self.class_ids.get(name, nobody) for name in self.class_names], int)
        return PackedLabels(table(each.positive for each in marks), known, columns)


def pictures_of(labels: Sequence[Label], embeddings: Sequence[Embedding]) -> list[Hashable]:
    """What each shares with its copies alone."""
    return without_scenes(
        [each.copies for each in embeddings],
        [label.marks.positive for label in labels],
        [each.likeness for each in embeddings],
    )


class StoredRows:
    """Read from the ledger as they are asked for."""

    def __init__(self, ledger: Ledger, column: Column, ids: list[int], *shape: int) -> None:
        self.ledger, self.column, self.ids = ledger, column, np.array(ids, int)
        self.shape = (len(ids), *shape)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        ids = self.ids[rows.numpy() if isinstance(rows, Tensor) else rows]
        return torch.from_numpy(self.ledger.rows(self.column, ids.tolist(), self.shape[1:]))


class Patches(NamedTuple):
    """Of a multi-label model's training images."""

    poolings: Sample
    grids: StoredRows


@dataclass
class Contents:
    """It needs its ledger while it is fitted, and for as long as it streams its features."""

    ledger: Ledger
    roster: Roster
    embedder: dict[str, Any]
    trained: Sample
    patches: Patches | None

    @classmethod
    def of(
        cls, ledger: Ledger, version: Version, *, with_sites: bool = True, may_stream: bool = False
    ) -> "Contents":
        roster, embedder = Roster(ledger, version), ledger.embedders()[version.embedder]
        ids, labels, units = roster.ids(roster.trained), *roster.labels_and_units(roster.trained)
        sites = roster.sites if with_sites else []

        def sample(column: Column, width: int, kind: str) -> Sample:
            stored = StoredRows(ledger, column, ids, width)
            features = stored if may_stream and len(ids) * width > MOST_LOADED else stored[:]
            return Sample(features, labels, units, joined_sums(ledger, roster, sites, kind))

        trained, patches = sample(FEATURES, embedder["features"], "sums"), None
        if ledger.fact("spread of") == roster.trained_key():
            stored = load_tensors(ledger.folder, LEDGER_FORMAT, ledger.blob("spread"))
            trained = replace(trained, spread=Spread(*stored["spread"]))
        if roster.multi_label and (width := embedder["grid"][2]):
            grids = StoredRows(ledger, GRIDS, ids, *embedder["grid"])
            patches = Patches(sample(POOLINGS, 2 * width, "patch_sums"), grids)
        return cls(ledger, roster, embedder, trained, patches)

    def keep_spread(self, ledger: Ledger) -> None:
        """For later edits that change only labels. A few images are quicker than its file."""
        if self.trained.spread:
            return
        images, width = self.trained.features.shape
        content, key = b"", None
        if images > width:
            spread = self.trained.spread_of(torch.arange(images))
            self.trained, key = replace(self.trained, spread=spread), self.roster.trained_key()
            content = tensor_file({"spread": [*spread]}, LEDGER_FORMAT)
        ledger.set_blob("spread", content)
        ledger.set_fact("spread of", key)


def joined_sums(ledger: Ledger, roster: Roster, sites: Sequence[Site], kind: str) -> Sums | None:
    numbers = {name: place for place, name in enumerate(roster.class_names)}
    joined = None
    for site in sites:
        if sums := sums_of(ledger, site, kind):
            width, multi_label = len(sums.mean), roster.multi_label
            joined = joined or empty_moments(width, len(numbers), multi_label=multi_label)
            sums.add_to(*joined, torch.tensor([numbers[name] for name in site.class_names]))
    return joined and Sums.of(*joined)


def sums_of(ledger: Ledger, site: Site, kind: str = "sums") -> Sums | None:
    stored = migrate_sums(load_tensors(ledger.folder, SUMS_FORMAT, ledger.blob(site.blob)))[kind]
    return stored and Sums(*stored)


def check_limits(images: int, class_names: set[str]) -> None:
    if len(class_names) > MAX_CLASSES or images * len(class_names) > MAX_CELLS:
        raise UserError(
            f"The model would have {images:,} images of {len(class_names):,} classes. The limits "
            f"are {MAX_CLASSES:,} classes, and {MAX_CELLS:,} for the product. Merge sums instead."
        )
