"""Count a model's answers against the user's labels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rcl.base.wording import counted, some
from rcl.data.messages import WARNING
from rcl.data.own.account import aligned
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import Entry
from rcl.prediction.labels import groups_of, labelled_files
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
    """`labels` is a table or class folders, as for training. `split` picks one of its splits.

    What the run has trained on is not scored, unless that split is train.
    """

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
        groups = groups_of(listing, entries.values())
        splits = predictor.splits_of(self.files, groups)[1]
        self._run_splits = {file.resolve(): s for file, s in zip(self.files, splits, strict=True)}
        self._scores_training = split == "train"
        self._cells: Counter[tuple[str, bool, bool]] = Counter()  # by class, truth and answer
        self.images = self.unlabelled = self.trained_on = self._validated_on = 0

    def truth(self, file: Path) -> str:
        entry = self._entries.get(file.resolve())
        return "|".join(entry.positive) if entry else ""

    def count(self, prediction: Prediction) -> None:
        if (entry := self._entries.get(prediction.path.resolve())) is None:
            self.unlabelled += 1
            return
        split = self._run_splits[prediction.path.resolve()]
        self.trained_on += split == "train"
        if split == "train" and not self._scores_training:
            return
        self.images += 1
        self._validated_on += split == "val"
        for name in self.class_names:
            if not (self.multi_label and name in entry.unknown):
                self._cells[name, name in entry.positive, name in prediction.classes] += 1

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
        if self.trained_on and not self._scores_training:
            lines.append(
                f"Not scored, as the run trained on them, their copies or their groups: "
                f"{counted(self.trained_on, 'image')}."
            )
        if self._validated_on and self.multi_label:
            lines.append(
                f"{WARNING}{self._validated_on:,} of these are the run's validation images. "
                "If they fitted its thresholds, that flatters the scores."
            )
        return lines
