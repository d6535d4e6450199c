"""Read a run's data again, and gather its three lists."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor

from rcl.base.config_dirs import CONF_FOLDER, ConfigDirs
from rcl.base.errors import UserError
from rcl.base.files import file_digest
from rcl.base.tensor_files import load_arrays
from rcl.base.wording import counted
from rcl.config.build import stream_of
from rcl.data.images.mapped import pixel_digests
from rcl.data.images.sketches import sketch
from rcl.data.location import find_cache_root, find_data_root
from rcl.data.stream import Origin, Stream
from rcl.discriminant.novelty import Novelty, rarest_classes
from rcl.models.trusted import TrustedCode
from rcl.prediction.inputs import Unreadable
from rcl.prediction.predictor import Predictor, use_cache
from rcl.record.code import targets_in
from rcl.record.folder import RunFolder
from rcl.record.migrations import reader_settings
from rcl.reviewing.findings import Candidate, Mistake, Picture, Suspect
from rcl.reviewing.judge import Judge
from rcl.reviewing.learned import Learned
from rcl.reviewing.mistakes import ClassSummary, Scored, by_class, mistakes_in
from rcl.reviewing.next_labels import Appraisal, most_useful, worths
from rcl.reviewing.suspects import out_of_fold_logits, suspects_in
from rcl.training.run_files import PREDICTIONS_FORMAT


@dataclass
class Review:
    scored_images: int = 0
    mistakes: list[Mistake] = field(default_factory=list)
    classes: list[ClassSummary] = field(default_factory=list)
    judged_images: int = 0
    suspects: list[Suspect] = field(default_factory=list)
    unlabelled_images: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


class Reviewer:
    def __init__(
        self,
        predictor: Predictor,
        *,
        features: str = "auto",
        config_dir: ConfigDirs = None,
        cache_root: str | Path | None = None,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`features` chooses the backbone that judges the training labels: auto, own or dinov2."""
        self.predictor, self.folder, self.tell = predictor, predictor.folder, tell
        self.choice, self.cache_root, self.review = features, cache_root, Review()
        if predictor.file != self.folder.model or not self.folder.finished:
            raise UserError("A review needs a run's predictions and data. Give the run's folder.")
        use_cache(predictor, cache_root)
        self.stream: Stream | None = None
        self.judge: Judge | None = None
        self.novelty: Novelty | None = None
        self.known = predictor.known_pictures()
        self.learned: Learned | None = None
        if any(map(self.known.is_learned, self.known.origins)):
            self.learned = self._learned_files()
            return
        try:
            self.stream = stream_of_run(self.folder, config_dir, cache_root)
            self.learned = Learned.of_stream(self.stream)
        except UserError as error:
            cause = str(error).splitlines()[0]
            self.review.remarks.append(f"The training labels are not judged. {cause}")

    def _learned_files(self) -> Learned | None:
        known, predictor = self.known, self.predictor
        classes, root = len(predictor.class_names), find_cache_root(self.cache_root)
        learned = Learned.of_files(known, classes, root, multi_label=predictor.multi_label)
        all_of_them = sum(map(known.is_learned, known.origins))
        if gone := all_of_them - (len(learned.names) if learned else 0):
            self.review.remarks.append(
                f"Not judged, as gone or changed: {counted(gone, 'training image')}."
            )
        return learned

    def run(self, unlabelled: Iterable[Any] = (), count: int = 200) -> Review:
        self.find_mistakes()
        if self.learned:
            self.find_suspects(self.learned, wants_novelty=bool(unlabelled))
        if unlabelled:
            self.find_candidates(unlabelled, count)
        return self.review

    def find_mistakes(self) -> None:
        predictor, review = self.predictor, self.review
        stored = load_arrays(self.folder.predictions, PREDICTIONS_FORMAT)
        truth, logits = (torch.from_numpy(stored[name]) for name in ("truth", "logits"))
        known = torch.from_numpy(stored["known"]) if "known" in stored else torch.ones_like(truth)
        scored = Scored(*predictor.decide(logits), truth, known & predictor.trained)
        root, rows = self.folder.read_origins()
        files = {number: root / Origin(*rest).file for number, *rest in rows}
        pixels = {} if files else self._scored_pixels()
        ids, name = stored["ids"].tolist(), self.folder.read_result()["config"]["dataset"]["name"]

        def picture(row: int) -> Picture:
            file = files.get(ids[row])
            return (
                Picture(str(file), file)
                if file
                else Picture(f"{name}#{ids[row]}", pixels.get(ids[row]))
            )

        names = predictor.class_names
        review.scored_images = len(ids)
        review.mistakes = mistakes_in(scored, names, picture, multi_label=predictor.multi_label)
        review.classes = by_class(scored, names, review.mistakes)

    def _scored_pixels(self) -> dict[int, Tensor]:
        parts = self.stream.scored.values() if self.stream else ()
        return {n: x for part in parts for n, x in zip(part.ids.tolist(), part.pixels, strict=True)}

    def find_suspects(self, learned: Learned, *, wants_novelty: bool) -> None:
        self.judge = judge = Judge(self.predictor, self.choice, self.cache_root)
        self.tell(
            f"Judging {counted(len(learned.names), 'training image')} "
            f"by the features of {judge.name}."
        )
        if not judge.is_impartial:
            self.review.remarks.append(
                "The backbone has trained on these labels, so it hides some of the wrong ones."
            )
        features, units, labels = judge.features(learned.images), learned.units(), learned.labels
        kind, names = {"multi_label": self.predictor.multi_label}, self.predictor.class_names
        logits = out_of_fold_logits(features, labels, units, **kind)
        self.review.judged_images = len(features)
        self.review.suspects = suspects_in(logits, labels, names, learned.picture, **kind)
        if wants_novelty and units.any():
            self.novelty = Novelty.cross_fitted(features, rarest_classes(labels.positive), units)

    def find_candidates(self, unlabelled: Iterable[Any], count: int) -> None:
        predictor, unreadable, appraisals = self.predictor, Unreadable(), []
        tasks = self.folder.read_manifest()["tasks"]
        counts = torch.tensor([task["positives"] for task in tasks]).sum(0)
        stream, sketches = self.stream, []
        parts = (
            [stream.train, *stream.validation.values(), *stream.scored.values()] if stream else []
        )
        met = {digest for part in parts for digest in pixel_digests(part.images)}
        for paths, images in predictor.batches(predictor.sources(unlabelled), unreadable):
            logits, features = predictor.analyse(images)
            probabilities, chosen = predictor.decide(logits)
            typicalities = torch.ones(len(images))
            if self.novelty and self.judge:
                is_own = self.judge.net is predictor.net
                typicalities = self.novelty.typicality(
                    features if is_own else self.judge.features(images)
                )
            each = worths(probabilities, typicalities, counts, multi_label=predictor.multi_label)
            tables = (pixel_digests(images), sketch(images), chosen.tolist(), each.tolist())
            for path, digest, cells, answers, own in zip(paths, *tables, strict=True):
                self.review.unlabelled_images += 1
                if digest not in met:
                    met.add(digest)
                    sketches.append(cells)
                    suggested = "|".join(compress(predictor.class_names, answers))
                    appraisals.append(
                        Appraisal(Picture(str(path.absolute()), path), suggested, own)
                    )
        if not self.review.unlabelled_images:
            raise UserError("No readable image is among the unlabelled ones. Check their path.")
        appraisals = self._new_pictures(appraisals, sketches)
        self.review.candidates = most_useful(appraisals, count)
        self.review.remarks += [*unreadable.lines(), *predictor.remarks()]
        copies = self.review.unlabelled_images - len(appraisals)
        for number, words in (
            (unreadable.count, "unreadable"),
            (copies, "labelled already or a copy"),
        ):
            if number:
                self.review.remarks.append(f"Left out, as {words}: {counted(number, 'image')}.")

    def _new_pictures(self, appraisals: list[Appraisal], sketches: list[Any]) -> list[Appraisal]:
        """One of each, and none that a run has had with a label."""
        if not appraisals:
            return []
        files = [Path(each.picture.path) for each in appraisals]
        copies = self.known.copies(
            np.stack(sketches),
            lambda row: self.predictor.form.pixels(files[row]),
            [file_digest(file) if file.is_file() else "" for file in files],
        )
        labelled = {*copies.known.values()}
        return [appraisals[row] for row in dict.fromkeys(copies.new) if row not in labelled]


def stream_of_run(
    folder: RunFolder, config_dir: ConfigDirs, cache_root: str | Path | None
) -> Stream:
    """The record may be a stranger's, so it only chooses among the readers that are known here."""
    config = folder.read_result()["config"]
    if not (target := config["dataset"].get("_target_")):
        raise UserError("A run from Python does not record how its data was read.")
    files = [*CONF_FOLDER.glob("dataset/*.yaml"), *CONF_FOLDER.glob("protocol/*/*.yaml")]
    shipped = targets_in([yaml.safe_load(file.read_bytes()) for file in files])
    if target not in {*shipped, *TrustedCode(config_dir).targets}:
        raise UserError(f"Its reader is {target!r}. Give that reader's folder as --config-dir.")
    recorded = Path(config["data_root"])
    places = {
        "data_root": str(recorded if recorded.is_dir() else find_data_root(None)),
        "cache_root": str(find_cache_root(cache_root)),
    }
    return stream_of(config | places, reader_settings(folder.read_manifest(), config["dataset"]))[0]
