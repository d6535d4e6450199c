"""Leave classes out, by name or for having few images."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rcl.base.errors import UserError, guess
from rcl.base.rules import check_range
from rcl.base.wording import counted, some
from rcl.data.own.listing import Entry, clean_name


@dataclass(frozen=True, kw_only=True)
class ClassChoice:
    exclude_classes: Sequence[str] | None = None
    min_images: int | None = None  # outside the val and test splits that the user gives

    def __post_init__(self) -> None:
        names = self.exclude_classes
        if names is not None and not (
            isinstance(names, list | tuple) and all(isinstance(n, str | int) for n in names)
        ):
            raise UserError("dataset.exclude_classes must list class names, as in [cat,dog].")
        if self.min_images is not None:
            check_range("dataset.min_images", self.min_images, at_least=1)

    def apply(
        self,
        entries: list[Entry],
        class_names: Sequence[str],
        known: Collection[str],
        *,
        multi_label: bool,
    ) -> tuple[list[Entry], tuple[str, ...], list[str]]:
        """The entries and classes that stay, and what to tell. `known` classes may be few."""
        named = [clean_name(str(name)) for name in self.exclude_classes or ()]
        if learned := [name for name in named if name in known]:
            raise UserError(
                f"dataset.exclude_classes names {some(learned)}, which the earlier run has learned "
                "and would still predict. Train anew without continue_from, or leave that out."
            )
        if strange := [name for name in named if name not in class_names]:
            raise UserError(
                f"dataset.exclude_classes names {some(strange)}, which the data does not have. "
                f"{guess(strange[0], class_names)}Choose from: {some(class_names)}."
            )
        rare = self._rare(entries, sorted({*class_names} - {*known, *named}))
        if not (gone := {*named, *rare}):
            return entries, tuple(class_names), []
        if len(gone) == len(class_names):
            raise UserError(
                "dataset.exclude_classes and dataset.min_images leave no class. Leave fewer out."
            )
        remarks = [f"Classes left out by name: {some(named)}."] if named else []
        if rare:
            remarks.append(f"Classes left out, with under {self.min_images} images: {some(rare)}.")
        if multi_label:
            kept = [without(entry, gone) for entry in entries]
        else:
            kept = [entry for entry in entries if entry.positive[0] not in gone]
            remarks.append(f"Left out with them: {counted(len(entries) - len(kept), 'image')}.")
        return kept, tuple(name for name in class_names if name not in gone), remarks

    def _rare(self, entries: Sequence[Entry], class_names: Sequence[str]) -> list[str]:
        if not self.min_images:
            return []
        counts = Counter(n for e in entries if e.split in ("", "train") for n in e.positive)
        return [name for name in class_names if counts[name] < self.min_images]


ALL_CLASSES = ClassChoice()


def without(entry: Entry, gone: Collection[str]) -> Entry:
    return entry._replace(
        positive=tuple(name for name in entry.positive if name not in gone),
        unknown=tuple(name for name in entry.unknown if name not in gone),
    )
