"""Count a model's answers against the user's labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rcl.base.files import DamagedFileError
from rcl.base.wording import counted, some
from rcl.data.images.cache import file_digest
from rcl.data.images.sketches import Sketch, copy_sets, read_sketches, sketch, stacked
from rcl.data.messages import WARNING
from rcl.data.own.account import aligned
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import Entry
from rcl.data.stream import Origin
from rcl.prediction.labels import labelled_files
from rcl.prediction.predictor import Prediction, Predictor

# How those of a reader's remarks begin that bear on a scoring.
LEFT_OUT = ("Left out", "Files left out", f"{WARNING}left out", "Found by name")


class ClassScore(NamedTuple):
    """None is undefined."""

    images: int  # that show the class
    precision: float | None
    recall: float | None
    specificity: float | None


class Scorecard:
    """`labels` is a table or class folders, as for training. `split` picks one of its splits."""

    def __init__(
        self,
        predictor: Predictor,
        labels: str | Path,
        *,
        form: TableFormat | None = None,
        split: str | None = None,
    ) -> None:
        listing, entries = labelled_files(predictor, labels, form, split)
        self.multi_label = predictor.multi_label
        self.files = list(entries)
        self._entries: dict[Path, Entry] = {file.resolve(): e for file, e in entries.items()}
        self._remarks = [line for line in listing.remarks if line.startswith(LEFT_OUT)]
        self.strange = [name for name in listing.class_names if name not in predictor.class_names]
        # A table that names no class at all says that its images show none.
        named = (self.multi_label and listing.class_names) or predictor.class_names
        self.class_names: Sequence[str] = [name for name in predictor.class_names if name in named]
        self._unnamed = [name for name in predictor.class_names if name not in named]
        self._trained_on = training_digests(predictor)
        self._learned = learned_sketches(predictor)
        self._sketches: dict[Path, Sketch] = {}
        self._unmatched: list[Path] = []  # the scored files that are no training files
        if self._learned:
            predictor.on_decoded.append(self._sketch)
        self._cells: Counter[tuple[str, bool, bool]] = Counter()  # by class, truth and answer
        self.images = self.unlabelled = self.trained_on = 0

    def truth(self, file: Path) -> str:
        entry = self._entries.get(file.resolve())
        return "|".join(entry.positive) if entry else ""

    def count(self, prediction: Prediction) -> None:
        if (entry := self._entries.get(prediction.path.resolve())) is None:
            self.unlabelled += 1
            return
        self.images += 1
        if self._trained_on and file_digest(prediction.path) in self._trained_on:
            self.trained_on += 1
        elif prediction.path in self._sketches:
            self._unmatched.append(prediction.path)
        for name in self.class_names:
            if not (self.multi_label and name in entry.unknown):
                self._cells[name, name in entry.positive, name in prediction.classes] += 1

    def _sketch(self, file: Path, pixels: NDArray[np.uint8]) -> None:
        self._sketches[file] = Sketch(sketch(torch.tensor(pixels[None])).tobytes())

    def _copies(self) -> Counter[str]:
        """By the run's split, how many scored files show a picture that it learned from."""
        scored = {row: self._sketches[file] for row, file in enumerate(self._unmatched)}
        learned = {row: cells for row, (_, cells) in enumerate(self._learned)}
        sets = copy_sets(stacked(learned, scored)) if scored else []
        splits = {number: split for number, (split, _) in zip(sets, self._learned, strict=False)}
        return Counter(splits[number] for number in sets[len(learned) :] if number in splits)

    def per_class(self) -> dict[str, ClassScore]:
        def share(part: int, rest: int) -> float | None:
            return part / (part + rest) if part + rest else None

        scores = {}
        for name in self.class_names:
            hits, misses = self._cells[name, True, True], self._cells[name, True, False]
            alarms, passes = self._cells[name, False, True], self._cells[name, False, False]
            scores[name] = ClassScore(
                hits + misses, share(hits, alarms), share(hits, misses), share(passes, alarms)
            )
        return scores

    @property
    def balanced_accuracy(self) -> float | None:
        """The classes' mean recall. Multi-label: their mean of recall and specificity."""
        scores = self.per_class().values()
        rates = [(s.recall, s.specificity if self.multi_label else s.recall) for s in scores]
        means = [(a + b) / 2 for a, b in rates if a is not None and b is not None]
        return fmean(means) if means else None

    def lines(self) -> list[str]:
        def shown(score: float | None) -> str:
            return "-" if score is None else f"{score:.4f}"

        rows = [["Class", "Images", "Precision", "Recall", "Specificity"]]
        rows += [[n, f"{s.images:,}", *map(shown, s[1:])] for n, s in self.per_class().items()]
        lines = aligned(rows)
        lines.append(
            f"Balanced accuracy {shown(self.balanced_accuracy)} on {counted(self.images, 'image')}"
        )
        rates = [s.specificity for s in self.per_class().values() if s.specificity is not None]
        if self.balanced_accuracy is None and rates:
            lines.append(f"Mean specificity {shown(fmean(rates))}")
        lines += self._remarks
        if self._unnamed:
            lines.append(f"Not scored, as the labels never name them: {some(self._unnamed)}.")
        if self.unlabelled:
            lines.append(f"Not scored, for having no label: {counted(self.unlabelled, 'image')}.")
        if self.strange:
            lines.append(
                f"Not in the mean, as the model lacks these classes: {some(self.strange)}."
            )
        copies = self._copies()
        uses = {
            "fitted its thresholds": copies["val"],
            "trained": self.trained_on + copies["train"],
        }
        lines += [
            f"{WARNING}the run {use} on {count:,} of these images, which flatters the scores."
            for use, count in uses.items()
            if count
        ]
        return lines


def training_digests(predictor: Predictor) -> Collection[str]:
    with suppress(DamagedFileError):
        origins = (Origin(*rest) for _, *rest in predictor.folder.read_origins()[1])
        return {origin.digest for origin in origins if origin.split == "train"} - {""}
    return ()


def learned_sketches(predictor: Predictor) -> list[tuple[str, Sketch]]:
    """Each with its split. Only a multi-label model has thresholds, which val images fit."""
    splits = ("val", "train") if predictor.multi_label else ("train",)
    with suppress(DamagedFileError):
        origins = {n: Origin(*rest) for n, *rest in predictor.folder.read_origins()[1]}
        known = [
            (origins[n].split, s)
            for n, s in read_sketches(predictor.folder).items()
            if n in origins
        ]
        return [pair for split in splits for pair in known if pair[0] == split]
    return []
