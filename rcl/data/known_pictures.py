"""The pictures that a finished run has met, and which new images show one of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rcl.base.files import file_digest
from rcl.data.images.form import Form
from rcl.data.images.sketch_file import Sketch, read_sketches, stacked
from rcl.data.images.sketches import MOST_COPIES, PixelsOf, Sketches, copy_sets, sketch
from rcl.data.split_names import SPLITS
from rcl.data.stream import Origin
from rcl.record.folder import RunFolder


class Copies(NamedTuple):
    """A picture and its copies share a number, which is the first new row among them if any."""

    new: list[int]  # by row
    known: dict[int, int]  # by id


@dataclass
class KnownPictures:
    """With those of the runs that it continues. The later a picture came, the lower its id."""

    root: Path
    origins: dict[int, Origin]
    sketches: dict[int, Sketch]
    form: Form

    @classmethod
    def of_run(cls, folder: RunFolder, form: Form) -> "KnownPictures":
        root, rows = folder.read_origins()
        origins = {number: Origin(*rest) for number, *rest in rows}
        sketches = {n: kept for n, kept in read_sketches(folder).items() if n in origins}
        known = cls(root, origins, sketches, form)
        for number in () if sketches else origins:
            if cells := cells_of(known.pixels(number)):
                sketches[number] = Sketch(cells)
        return known

    def file(self, number: int) -> Path:
        return self.root / self.origins[number].file

    def is_learned(self, number: int) -> bool:
        """Whether the model counts it, and its labels are known here."""
        is_labelled = number in self.sketches and self.sketches[number].is_learned
        return is_labelled and self.origins[number].split == "train"

    def is_in_place(self, number: int) -> bool:
        file = self.file(number)
        try:
            return file.is_file() and self.origins[number].digest in ("", file_digest(file))
        except OSError:
            return False

    def pixels(self, number: int) -> NDArray[np.uint8] | None:
        return self.form.pixels(self.file(number)) if self.is_in_place(number) else None

    def splits(self) -> dict[str, str]:
        """By group and by digest. What was in several counts as trained on."""
        return {
            key: split
            for split in reversed(SPLITS)
            for origin in self.origins.values()
            if origin.split == split
            for key in (origin.group, origin.digest)
            if key
        }

    def copies(self, sketches: Sketches, pixels_of: PixelsOf, digests: Sequence[str]) -> Copies:
        """The arguments describe the new images, by row."""
        rows = {digest: row for row, digest in enumerate(digests) if digest}
        same = {n: rows[each.digest] for n, each in self.origins.items() if each.digest in rows}
        others, count = [n for n in self.sketches if n not in same], len(sketches)
        sets = copy_sets(
            np.concatenate([sketches, stacked(self.sketches[n] for n in others)]),
            lambda row: pixels_of(row) if row < count else self.pixels(others[row - count]),
        )
        known = dict(zip(others, sets[count:], strict=True))
        known |= {n: sets[row] for n, row in same.items()}
        # Copies train once, so many that were learned are a scene. There, only the file counts.
        learned = Counter(shared for n, shared in known.items() if self.is_learned(n))
        for number, shared in known.items():
            if learned[shared] > MOST_COPIES:
                known[number] = same.get(number, len(sets) + number)
        new = [
            rows.get(digests[row], row) if learned[shared] > MOST_COPIES else shared
            for row, shared in enumerate(sets[:count])
        ]
        return Copies(new, known)

    def splits_by_set(self, copies: Copies) -> dict[int, str]:
        return {
            shared: split
            for split in reversed(SPLITS)
            for number, shared in copies.known.items()
            if self.origins[number].split == split
        }

    def splits_of(
        self, files: Sequence[Path], groups: Sequence[str]
    ) -> tuple[list[int], list[str]]:
        """Each file's number among its copies, and the split that had it or its group, or ""."""
        by_key, pixels_of = self.splits(), lambda row: self.form.pixels(files[row])
        digests = [file_digest(file) if file.is_file() else "" for file in files]
        kept = {self.origins[n].digest: each.cells for n, each in self.sketches.items()}
        cells = [
            (digest and kept.get(digest)) or cells_of(pixels_of(row))
            for row, digest in enumerate(digests)
        ]
        rows = [row for row, own in enumerate(cells) if own]  # the others cannot be read
        copies = self.copies(
            stacked(Sketch(cells[row]) for row in rows),
            lambda place: pixels_of(rows[place]),
            [digests[row] for row in rows],
        )
        by_set, sets = self.splits_by_set(copies), [*range(len(files))]
        splits = [by_key.get(group, "") for group in groups]
        for row, shared in zip(rows, copies.new, strict=True):
            found = filter(None, (splits[row], by_set.get(shared)))
            sets[row], splits[row] = rows[shared], min(found, key=SPLITS.index, default="")
        return sets, splits


def cells_of(pixels: NDArray[np.uint8] | None) -> bytes:
    return b"" if pixels is None else sketch(torch.tensor(pixels[None])).tobytes()
