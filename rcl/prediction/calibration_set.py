"""The labelled images that a model is calibrated on, none of which it has trained on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.data.labels import Labels
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import Entry
from rcl.data.own.stream import labels_of
from rcl.prediction.labels import groups_of, labelled_files
from rcl.prediction.predictor import Predictor

MOST_TRAINING_IMAGES = 2000  # that say what the usual images are like


class Analysed(NamedTuple):
    logits: Tensor  # before any calibration
    features: Tensor
    labels: Labels  # of the model's classes
    groups: Tensor


class CalibrationSet:
    def __init__(
        self, predictor: Predictor, labels: str | Path, form: TableFormat | None, split: str | None
    ) -> None:
        """Without a `split`, the training and the test images are left out."""
        if split == "train":
            raise UserError("A model is too sure of its training images. Use --split val.")
        listing, _ = labelled_files(predictor, labels, form, split)
        self.predictor, self.listing, known = predictor, listing, {*predictor.class_names}
        groups = groups_of(listing, listing.entries)
        files = [listing.root / entry.file for entry in listing.entries]
        sets, run_splits = predictor.splits_of(files, groups)
        held_out, trained, met, left_out = [], [], set(), Counter[str]()
        for entry, group, picture, was in zip(
            listing.entries, groups, sets, run_splits, strict=True
        ):
            use, entry = was or entry.split, entry._replace(group=group)
            if not (predictor.multi_label or entry.positive[0] in known):
                left_out["of classes that the model lacks"] += 1
            elif use == "train":
                trained.append(entry)
                left_out["training images, or their copies or groups"] += 1
            elif split is None and use == "test":
                left_out["test images"] += 1
            elif split in (None, entry.split) and picture in met:
                left_out["copies of others"] += 1
            elif split in (None, entry.split):
                held_out.append(entry)
                met.add(picture)
        self.remarks = [f"Left out, as {why}: {count:,}." for why, count in left_out.items()]
        if len(held_out) < 2:
            raise UserError(
                f"{labels} leaves {counted(len(held_out), 'image')} to calibrate on. "
                f"{' '.join(self.remarks)}\nGive labelled images that the model has not trained "
                "on, or train it with dataset.val_share=0.1."
            )
        knows_images = predictor.kept or predictor.folder.origins.exists()
        if not knows_images and not trained and split is None:
            self.remarks.append("The model's training images are not known here. Leave them out.")
        if strange := [name for name in listing.class_names if name not in known]:
            self.remarks.append(f"The model lacks these classes: {some(strange)}.")
        self.held_out = self.analysed(held_out)
        enough = len(trained) >= len(held_out)
        self.training = self.analysed(spread_over_classes(trained)) if enough else None

    def analysed(self, entries: Sequence[Entry]) -> Analysed:
        batches = self.predictor.batches(self.listing.root / entry.file for entry in entries)
        net = self.predictor.net
        earlier, net.calibration = net.calibration, None
        try:
            logits, features, _ = zip(*(self.predictor.analyse(x) for _, x in batches), strict=True)
        finally:
            net.calibration = earlier
        names = self.predictor.class_names
        everyone = tuple(dict.fromkeys([*names, *self.listing.class_names]))
        labels = labels_of(replace(self.listing, entries=list(entries)), everyone)
        keys = [entry.group or entry.file for entry in entries]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return Analysed(
            torch.cat(logits),
            torch.cat(features),
            Labels(labels.values[:, : len(names)], labels.states[:, : len(names)]),
            torch.tensor([numbers[key] for key in keys]),
        )


def spread_over_classes(entries: Sequence[Entry]) -> list[Entry]:
    """The classes take turns, so that a rare one is not left out."""
    counts: Counter[tuple[str, ...]] = Counter()
    turns = []
    for entry in entries:
        counts[entry.positive] += 1
        turns.append((counts[entry.positive], entry))
    return [entry for _, entry in sorted(turns)[:MOST_TRAINING_IMAGES]]
