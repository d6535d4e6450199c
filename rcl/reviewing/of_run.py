"""Review a run, whose data is read again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import yaml
from torch import Tensor

from rcl.base.config_dirs import CONF_FOLDER, ConfigDirs
from rcl.base.errors import UserError
from rcl.base.files import file_digest
from rcl.base.wording import counted
from rcl.classifier.fitting import platt_scalings
from rcl.config.build import stream_of
from rcl.data.images.mapped import Images, pixel_digests
from rcl.data.images.sketches import Sketches
from rcl.data.labels import PackedLabels
from rcl.data.location import find_cache_root, find_data_root
from rcl.data.stream import Origin, Stream
from rcl.discriminant.left_out import left_out
from rcl.discriminant.sample import Sample
from rcl.models.trusted import TrustedCode
from rcl.prediction.predictor import Predictor, use_cache
from rcl.record.code import targets_in
from rcl.record.folder import RunFolder
from rcl.record.migrations import reader_settings
from rcl.reviewing.findings import Picture
from rcl.reviewing.judge import Judge
from rcl.reviewing.learned import Learned
from rcl.reviewing.mistakes import Scored, by_class, mistakes_in
from rcl.reviewing.reviewer import Labelled, Reviewer
from rcl.reviewing.suspects import suspects_in


class RunReviewer(Reviewer):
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
        super().__init__(predictor, tell)
        self.folder, self.choice, self.cache_root = predictor.folder, features, cache_root
        if not predictor.is_run:
            raise UserError("A review needs a model's images. Give a kept model or a run's folder.")
        use_cache(predictor, cache_root)
        self.stream: Stream | None = None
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

    def find_mistakes(self) -> None:
        predictor, review, stored = self.predictor, self.review, self.predictor.scored()
        known = stored["known"] & predictor.trained
        scored = Scored(*predictor.decide(stored["logits"]), stored["truth"], known)
        root, rows = self.folder.read_origins()
        files = {number: root / Origin(*rest).file for number, *rest in rows}
        pixels = {} if files else self._scored_pixels()
        ids, name = stored["ids"].tolist(), self.folder.read_result()["config"]["dataset"]["name"]

        def picture(row: int) -> Picture:
            if file := files.get(ids[row]):
                return Picture(str(file), file)
            return Picture(f"{name}#{ids[row]}", pixels.get(ids[row]))

        names = predictor.class_names
        review.scored_images = len(ids)
        review.mistakes = mistakes_in(scored, names, picture, multi_label=predictor.multi_label)
        review.classes = by_class(scored, names, review.mistakes)

    def _scored_pixels(self) -> dict[int, Tensor]:
        parts = self.stream.scored.values() if self.stream else ()
        return {n: x for part in parts for n, x in zip(part.ids.tolist(), part.pixels, strict=True)}

    def find_suspects(self) -> None:
        if not (learned := self.learned):
            return
        self.judge = judge = Judge(self.predictor, self.choice, self.cache_root)
        self.judges_by_own_features = judge.net is self.predictor.net
        self.tell(
            f"Judging {counted(len(learned.names), 'training image')} "
            f"by the features of {judge.name}."
        )
        if not judge.is_impartial:
            self.review.remarks.append(
                "The backbone has trained on these labels, so it hides some of the wrong ones."
            )
        labels = PackedLabels.of(learned.labels, multi_label=self.predictor.multi_label)
        sample = Sample(judge.features(learned.images), labels, learned.units())
        shown, novelty = labels.positive.any(0).nonzero().flatten(), None
        logits = torch.full(learned.labels.shape, torch.nan)
        if len(shown):
            _, logits[:, shown], novelty = left_out(
                replace(sample, labels=labels.of_classes(shown))
            )
        if labels.multi_label:  # the cells that a task shows are no random share of all
            scales, offsets, _ = platt_scalings(logits, sample, self.predictor.net.thresholds.cpu())
            logits = scales * logits + offsets
        self.labelled = Labelled(sample, learned.picture, novelty)
        self.rows = {name: row for row, name in enumerate(learned.names)}
        self.review.judged_images, names = len(logits), self.predictor.class_names
        self.review.suspects = suspects_in(logits, labels, names, learned.picture)

    def features(self, images: Images) -> Tensor:
        return self.judge.features(images)

    def class_sizes(self) -> Tensor:
        return torch.tensor([t["positives"] for t in self.folder.read_manifest()["tasks"]]).sum(0)

    def new_rows(
        self, files: Sequence[Path], likenesses: list[bytes], sketches: Sketches
    ) -> list[int]:
        copies = self.known.copies(
            sketches,
            lambda row: self.predictor.form.pixels(files[row]),
            [file_digest(file) if file.is_file() else "" for file in files],
        )
        labelled, met = {*copies.known.values()}, set[bytes]()
        if stream := self.stream:
            parts = [stream.train, *stream.validation.values(), *stream.scored.values()]
            met = {digest for part in parts for digest in pixel_digests(part.images)}
        rows = dict.fromkeys(copies.new)
        return [row for row in rows if row not in labelled and likenesses[row] not in met]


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
