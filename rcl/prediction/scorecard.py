"""Count a model's answers against the user's labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError
from rcl.base.wording import counted, some
from rcl.data.earlier import Earlier
from rcl.data.image_cache import file_digest
from rcl.data.own.account import aligned
from rcl.data.own.columns import TableFormat
from rcl.data.own.folders import read_folders
from rcl.data.own.listing import Entry
from rcl.data.own.table import read_table
from rcl.data.stream import Origin
from rcl.prediction.predictor import Prediction, Predictor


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
        path, self.multi_label = Path(labels).expanduser(), predictor.multi_label
        model = Earlier(
            class_names=predictor.class_names,
            multi_label=predictor.multi_label,
            image_size=predictor.side,
            channels=predictor.channels,
            fit=predictor.fit,
            splits={},
        )
        if path.is_dir():
            listing = read_folders(path, model)
        else:
            listing = read_table(path, form or TableFormat(), model)
        entries = {listing.root / e.file: e for e in listing.entries if split in (None, e.split)}
        if not entries:
            raise UserError(f"{path} has no {split} split. Leave --split out.")
        self.files = list(entries)
        self._entries: dict[Path, Entry] = {file.resolve(): e for file, e in entries.items()}
        self.strange = [name for name in listing.class_names if name not in model.class_names]
        self.class_names: Sequence[str] = [
            name
            for name in model.class_names
            if name in listing.class_names or not self.multi_label
        ]
        if len(self.strange) == len(listing.class_names):
            raise UserError(
                f"{path} has none of the model's classes. It has {some(self.strange, 5)}, and the "
                f"model {some(model.class_names, 5)}."
            )
        self._trained_on = training_digests(predictor)
        self._cells: Counter[tuple[str, bool, bool]] = Counter()  # by class, truth and answer
        self.images = self.unlabelled = self.trained_on = 0

    def count(self, prediction: Prediction) -> None:
        if (entry := self._entries.get(prediction.path.resolve())) is None:
            self.unlabelled += 1
            return
        self.images += 1
        self.trained_on += (
            bool(self._trained_on) and file_digest(prediction.path) in self._trained_on
        )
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
        if self.unlabelled:
            lines.append(f"Not scored, for having no label: {counted(self.unlabelled, 'image')}.")
        if self.strange:
            lines.append(
                f"Not in the mean, as the model lacks these classes: {some(self.strange)}."
            )
        if self.trained_on:
            lines.append(
                f"Warning: the run trained on {self.trained_on:,} of these images, which flatters "
                "the scores."
            )
        return lines


def training_digests(predictor: Predictor) -> Collection[str]:
    with suppress(DamagedFileError):
        origins = (Origin(*rest) for _, *rest in predictor.folder.read_origins()[1])
        return {origin.digest for origin in origins if origin.split == "train"} - {""}
    return ()
