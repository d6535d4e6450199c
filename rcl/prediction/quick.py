"""A kept model under ONNX Runtime alone, as importing torch takes longer than most predictions."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rcl.base.array_files import load_record
from rcl.base.cores import usable_cores
from rcl.base.files import DamagedFileError
from rcl.classifier.ledger import Ledger
from rcl.data.images.form import Form
from rcl.discriminant.answers import chosen_among, farther_counts, nearest_distances
from rcl.features.engine import Engine
from rcl.prediction.answers import Answerer, Outcome, check_false_alarms
from rcl.record.migrations import LEDGER_FORMAT, is_torch_file
from rcl.record.model_folder import named_version

BATCH_SIZE = 32

Record = dict[str, Any]


class QuickPredictor(Answerer):
    def __init__(self, form: Form, engine: Engine, fit: Record, novelty: list[Record]) -> None:
        super().__init__(form)
        self.engine, self.fit, self.novelty = engine, fit, novelty
        self.class_names, self.unknown = tuple(fit["class_names"]), None
        self.has_patches = fit["directions"].size > 0
        self.usual_images = sum(len(fold["usual"]) for fold in novelty)
        self._batch_size, self._threads = BATCH_SIZE, usable_cores()

    @classmethod
    def open(
        cls,
        name: str | Path,
        *,
        precision: str = "auto",
        unknown: float | None = None,
        batch_size: int | None = None,
        threads: int | None = None,
    ) -> Self | None:
        """None if that takes torch: for another precision, or for what must be fitted again."""
        folder, number = named_version(name)
        with Ledger.opened(folder) as ledger, ledger.reading():
            version = ledger.version(number)
            embedder, fit = (
                ledger.embedders()[version.embedder],
                ledger.blob(f"fit {version.number}"),
            )
            novelty = ledger.blob("novelty") if version.number == ledger.version().number else b""
            is_stored = fit and not is_torch_file(fit) and (novelty or unknown is None)
            if not is_stored or precision not in ("auto", embedder["recipe"]["precision"]):
                return None
            if not (graph := ledger.blob(f"graph {version.embedder}")):
                return None
        try:
            engine = Engine(graph)
        except Exception as error:  # the runtime's own derive from no other
            raise DamagedFileError(f"Cannot read the backbone in {folder}: {error}") from error
        folds = load_record(novelty, folder, LEDGER_FORMAT)["novelty"] if novelty else []
        own = cls(Form.of(embedder), engine, load_record(fit, folder, LEDGER_FORMAT)["fit"], folds)
        own._batch_size, own._threads = batch_size or own._batch_size, threads or own._threads
        if unknown is not None:
            check_false_alarms(unknown, own.usual_images, Path(name))
            own.unknown = unknown
        return own

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def threads(self) -> int:
        return self._threads

    def outcome(self, images: NDArray[np.uint8], *, heat: bool) -> Outcome:
        fit, (grids, *summaries) = self.fit, self.engine.run(images, self.threads)
        features, maps = np.concatenate([*map(unit, summaries)], axis=1), None
        logits = features @ fit["weight"].T + fit["bias"]
        if heat or fit["patch_scales"].any():
            maps = np.moveaxis(unit(grids.astype(np.float32)) @ fit["directions"].T, 3, 1)
            logits += fit["patch_scales"] * maps.max((2, 3))
        if fit["multi_label"]:
            scores = np.exp(-np.logaddexp(0, -logits))
        else:
            scores = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        chosen = chosen_among(scores, fit["thresholds"], fit["has_threshold"], np)
        typicalities = self._typicalities(features) if self.unknown else None
        return Outcome(logits, scores, chosen, typicalities, maps)

    def _typicalities(self, features: NDArray[Any]) -> NDArray[Any]:
        farther = farther_counts(
            (f["usual"], nearest_distances(features, f["means"], f["axes"], f["shrinkages"]))
            for f in self.novelty
        )
        return (1 + farther) / (1 + self.usual_images)

    def watch_unknown(self, rate: float) -> None:
        if not self.unknown and rate * (self.usual_images + 1) >= 1:
            self.unknown = rate

    def usual_answers(self) -> tuple[list[int], int]:
        *_, answers, answered = self.fit["held_out"]
        return answers.tolist(), answered


def unit(rows: NDArray[Any]) -> NDArray[Any]:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)
