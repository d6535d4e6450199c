"""A user's labels for a trained model: a table or class folders, as for training."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.wording import some
from rcl.classifier.lessons import read_listing
from rcl.data.images.dicom import patient_of
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import Earlier, Entry, Listing
from rcl.prediction.predictor import Predictor


def groups_of(listing: Listing, entries: Iterable[Entry]) -> list[str]:
    """The table's, or else a DICOM file's patient."""

    def patient(entry: Entry) -> str:
        with suppress(Exception):  # an unreadable file is told when it is decoded
            return patient_of(listing.root / entry.file)
        return ""

    return [entry.group or patient(entry) for entry in entries]


def labelled_files(
    predictor: Predictor, labels: str | Path, form: TableFormat | None, split: str | None
) -> tuple[Listing, dict[Path, Entry]]:
    """All that the labels say, and the files of the split if one is given."""
    path = Path(labels).expanduser()
    model = Earlier(class_names=predictor.class_names, multi_label=predictor.multi_label)
    listing = read_listing(path, form or TableFormat(), model)
    if predictor.kept:
        listing = with_new_names(listing, predictor.kept.version.renamed)
    entries = {listing.root / e.file: e for e in listing.entries if split in (None, e.split)}
    if not entries:
        raise UserError(f"{path} has no {split} split. Leave --split out.")
    if listing.class_names and not {*listing.class_names} & {*model.class_names}:
        raise UserError(
            f"{path} has none of the model's classes. It has {some(listing.class_names, 5)}, and "
            f"the model {some(model.class_names, 5)}."
        )
    return listing, entries


def with_new_names(listing: Listing, renamed: Mapping[str, str]) -> Listing:
    def new(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({renamed.get(name, name) for name in names}))

    entries = []
    for entry in listing.entries:
        positive = new(entry.positive)
        unknown = tuple(name for name in new(entry.unknown) if name not in positive)
        entries.append(entry._replace(positive=positive, unknown=unknown))
    return replace(listing, entries=entries, class_names=new(listing.class_names))
