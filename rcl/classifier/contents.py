"""One version as arrays: what it trains on, what it only scores, and the sites' sums."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.tensor_files import load_tensors, tensor_file
from rcl.classifier.ledger import Embedding, Label, Ledger, Site, Version
from rcl.classifier.marks import names_in
from rcl.data.labels import PackedLabels
from rcl.data.own.copies import without_scenes
from rcl.data.own.listing import natural_order
from rcl.data.own.splits import linked_rows
from rcl.discriminant.sample import Sample, Spread, Sums, empty_moments
from rcl.record.migrations import LEDGER_FORMAT, SUMS_FORMAT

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
        names = {*names_in(shown, self.class_ids)}.union(*(s.class_names for s in self.sites))
        self.class_names = sorted(names, key=natural_order)

    def trained_key(self) -> str:
        digests = "".join(self.digests[row] for row in self.trained)
        return hashlib.sha256(f"{self.version.embedder} {digests}".encode()).hexdigest()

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


class StoredFeatures:
    def __init__(self, ledger: Ledger, ids: list[int], width: int) -> None:
        self.ledger, self.ids, self.shape = ledger, np.array(ids, int), (len(ids), width)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        ids = self.ids[rows.numpy() if isinstance(rows, Tensor) else rows]
        return torch.from_numpy(self.ledger.features(ids.tolist(), self.shape[1]))


@dataclass
class Contents:
    roster: Roster
    trained: Sample
    tested: Sample

    @classmethod
    def of(
        cls, ledger: Ledger, version: Version, *, with_sites: bool = True, may_stream: bool = False
    ) -> "Contents":
        """If it `may_stream` its features, it needs the ledger for as long as it is used."""
        roster, width = Roster(ledger, version), ledger.embedders()[version.embedder]["features"]

        def sample(rows: list[int], foreign: Sums | None = None) -> Sample:
            stored = StoredFeatures(ledger, [roster.embeddings[row].id for row in rows], width)
            features = stored if may_stream and len(rows) * width > MOST_LOADED else stored[:]
            units = torch.tensor([roster.units[row] for row in rows], dtype=torch.int64)
            return Sample(features, roster.packed(rows), units, foreign)

        foreign = joined_sums(ledger, roster, width) if with_sites and roster.sites else None
        trained = sample(roster.trained, foreign)
        if ledger.fact("spread of") == roster.trained_key():
            stored = load_tensors(ledger.folder, LEDGER_FORMAT, ledger.blob("spread"))
            trained = replace(trained, spread=Spread(*stored["spread"]))
        return cls(roster, trained, sample(roster.tested))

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


def joined_sums(ledger: Ledger, roster: Roster, width: int) -> Sums:
    numbers = {name: place for place, name in enumerate(roster.class_names)}
    moments, labelled = empty_moments(width, len(numbers), multi_label=roster.multi_label)
    for site in roster.sites:
        classes = torch.tensor([numbers[name] for name in site.class_names])
        sums_of(ledger, site).add_to(moments, labelled, classes)
    return Sums.of(moments, labelled)


def sums_of(ledger: Ledger, site: Site) -> Sums:
    return Sums(*load_tensors(ledger.folder, SUMS_FORMAT, ledger.blob(site.blob))["sums"])
