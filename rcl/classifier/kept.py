"""One version of a kept model, as the commands that take a run see it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rcl.classifier.contents import Contents, Roster
from rcl.classifier.embedder import network_in
from rcl.classifier.fitting import Fitting
from rcl.classifier.ledger import Files, Ledger
from rcl.classifier.recognising import recognised
from rcl.classifier.versions import opened_fit, refitted
from rcl.data.images.form import Form
from rcl.data.split_names import SPLITS
from rcl.models.calibration import Calibration
from rcl.record.model_folder import named_version


class KeptModel:
    """`name` is the folder, or MODEL@3."""

    def __init__(self, name: str | Path) -> None:
        self.folder, number = named_version(name)
        with self.reading() as ledger:
            self.version, self.id = ledger.version(number), ledger.fact("id")
            self.form = Form.of(ledger.embedders()[self.version.embedder])
        self.name = f"{self.folder}@{self.version.number}"

    @contextmanager
    def reading(self) -> Iterator[Ledger]:
        with Ledger.opened(self.folder) as ledger, ledger.reading():
            yield ledger

    def refitted(self) -> tuple[Contents, Fitting, Files]:
        with self.reading() as ledger:
            contents = Contents.of(ledger, self.version)
            return contents, refitted(contents, self.folder), ledger.files()

    def graph(self) -> bytes:
        """Its backbone for an `Engine`, in its own precision, or nothing."""
        with self.reading() as ledger:
            return ledger.blob(f"graph {self.version.embedder}")

    def record(self, *, needs_novelty: bool) -> dict[str, Any]:
        """As a calibrated model file has it."""
        with self.reading() as ledger:
            self.fitted, novelty = opened_fit(ledger, self.version, needs_novelty=needs_novelty)
            record = network_in(ledger, self.version.embedder)
        fitted, targets = self.fitted, self.version.targets
        names, calibration = fitted.class_names, Calibration(len(fitted.class_names))
        calibration.has_threshold.copy_(fitted.has_threshold)
        head = {"head.weight": fitted.weight, "head.bias": fitted.bias}
        if record["head"].get("patches"):
            head |= {"head.directions": fitted.directions, "head.patch_scales": fitted.patch_scales}
        own = {name: targets.get(name) or targets.get("") for name in names}
        return record | {
            "class_names": names,
            "multi_label": fitted.multi_label,
            "scored_with": record["scored_with"] | {"trained": names},
            "weights": record["weights"] | head | {"thresholds": fitted.thresholds},
            "calibration": dict(calibration.state_dict()),
            "targets": {name: target for name, target in own.items() if target},
            "novelty": novelty,
        }

    def splits_of(
        self, files: Sequence[Path], groups: Sequence[str]
    ) -> tuple[list[int], list[str]]:
        """Each file's number among its copies, and the split that has it or its group, or ""."""
        with self.reading() as ledger:
            roster, seen = Roster(ledger, self.version), ledger.files()
        by_key: dict[str, str] = {}
        for digest, label, split in zip(roster.digests, roster.labels, roster.splits, strict=True):
            by_key[digest] = "test" if split == "test" else "train"
            if label.group:
                by_key[label.group] = by_key[digest]
        known = dict(zip(roster.digests, roster.embeddings, strict=True))
        sets, shown = recognised(files, known, seen, self.form)
        found = (
            {by_key.get(key) for key in (g, *own)} for g, own in zip(groups, shown, strict=True)
        )
        return sets, [next((split for split in SPLITS if split in own), "") for own in found]
