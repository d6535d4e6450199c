"""A saved model with the preprocessing of its training."""

import hashlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress, islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.config_dirs import ConfigDirs
from rcl.base.errors import UserError, is_out_of_memory
from rcl.base.files import DamagedFileError
from rcl.base.rules import check_range
from rcl.base.settings import MAX_PASS_SIZE, HardwareSettings
from rcl.base.tensor_files import load_arrays
from rcl.base.wording import printable
from rcl.classifier.kept import KeptModel
from rcl.data.images.distortions import Distortions
from rcl.data.known_pictures import Form, KnownPictures
from rcl.data.location import find_cache_root
from rcl.data.own.files import LeftOut
from rcl.data.sources import Source, all_decoded, name_of, sources_in
from rcl.discriminant.novelty import Novelty
from rcl.features.frozen import FrozenFeatures, scored_and_described
from rcl.models.calibration import chosen_classes, probabilities_of
from rcl.models.network import Network
from rcl.models.saved import network_from, read_model, require_no_task
from rcl.models.trusted import TrustedCode
from rcl.record.folder import RunFolder
from rcl.record.migrations import PREDICTIONS_FORMAT
from rcl.record.model_folder import is_kept
from rcl.training.device.hardware import choose_device, computes_bf16, without_tf32


class Prediction(NamedTuple):
    path: Path  # "(in memory)" for bytes, a PIL image or an array
    classes: tuple[str, ...]  # the best one, or all that reach their thresholds
    scores: dict[str, float]  # from 0 to 1
    logits: list[float]  # as in a run's predictions.npz, unless the model was calibrated


class ScreenedPrediction(Prediction):
    """The answer of a Predictor that was given `unknown`."""

    is_unknown: bool
    typicality: float  # the share of known images that are at least as unusual

    @classmethod
    def of(cls, answer: Prediction, is_unknown: bool, typicality: float) -> "ScreenedPrediction":
        screened = cls(*answer)
        screened.is_unknown, screened.typicality = is_unknown, typicality
        return screened

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | vars(self)

    def _replace(self, **changes: Any) -> "ScreenedPrediction":
        own = {key: changes.pop(key, value) for key, value in vars(self).items()}
        return self.of(Prediction(*self)._replace(**changes), **own)

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in self._asdict().items())
        return f"ScreenedPrediction({fields})"


def refuse(file: Path, cause: str) -> None:
    raise UserError(printable(f"Cannot read {file}: {cause}."))


@contextmanager
def shortage_explained(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise UserError(f"Out of memory. {remedy}") from error
        raise


def novelty_of(model: dict[str, Any], rate: float, file: Path) -> Novelty:
    check_range("The rate of false alarms", rate, above=0, below=1)
    if not model["novelty"]:
        raise UserError(
            f"{file} does not know what its usual images are like. Give it some with "
            "rcl calibrate, and predict with the file that this writes."
        )
    novelty = Novelty.from_saved(model["novelty"])
    if rate * (novelty.images + 1) < 1:
        raise UserError(
            f"{file} was calibrated on {novelty.images:,} images, which is too few for false "
            f"alarms at {rate:g}. It needs at least {math.ceil(1 / rate) - 1:,}."
        )
    return novelty


class Predictor:
    """`run` is a kept model, a run's folder or a model file.

    Precision and batch size default to those with which it was scored.
    A model's custom parts must be named by the files under `config_dir`, or be among `parts`.
    `unknown` is a rate of false alarms, at which a calibrated model marks unfamiliar images.
    Threads may share one.
    """

    def __init__(
        self,
        run: str | Path,
        *,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | None = None,
        config_dir: ConfigDirs = None,
        parts: Iterable[Callable[..., Any]] = (),
        unknown: float | None = None,
    ) -> None:
        HardwareSettings(device=device, precision=precision)
        run = Path(run).expanduser()
        self.folder = RunFolder(run.parent if run.is_file() else run)
        self.kept = kept = KeptModel(run) if is_kept(run) else None
        self.file = file = run if kept or run.is_file() else self.folder.model
        if not kept and not file.is_file():
            raise UserError(
                f"{run} holds no model.pt. Give a finished run's folder, that file, or a model "
                "that rcl learn has made."
            )
        self.device = choose_device(device)
        try:
            with shortage_explained("The model does not fit this machine. Close other programs."):
                model = kept.record(needs_novelty=bool(unknown)) if kept else read_model(file)
                require_no_task(model, file)
                if model["refusal"]:
                    raise UserError(
                        f"{file} is refused. {model['refusal']}\nThen train again, with rerun=true."
                    )
                self.form = Form.of(model)
                with torch.random.fork_rng(devices=[]):  # building a network draws its weights
                    self.net = network_from(model, TrustedCode(config_dir, parts))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise DamagedFileError(f"Cannot read {file}: it is not a model of rcl's.") from error
        with shortage_explained(f"The model does not fit on {self.device}. Use --device cpu."):
            self.net.to(self.device)
        self.record = {key: part for key, part in model.items() if key != "weights"}
        self.side, self.channels, self.fit, self.decoding = self.form
        self.image_shape, self.unknown = (self.side, self.side, self.channels), unknown
        self.novelty = None if unknown is None else novelty_of(self.record, unknown, file)
        self._one_pass = Lock()  # a pass hooks into the network's layers, and sets its modes
        self._left_out = LeftOut()
        self._distortions = Distortions(self.fit, self.decoding, is_fixed=True)
        self.class_names, self.multi_label = self.net.class_names, self.net.multi_label

        scored_with = model["scored_with"]
        self.took_steps, trained = scored_with["took_steps"], set(scored_with["trained"])
        self.trained = torch.tensor([name in trained for name in self.class_names])
        self.net.pass_size = scored_with["pass_size"] if batch_size is None else batch_size
        check_range("batch_size", self.net.pass_size, at_least=1, at_most=MAX_PASS_SIZE)
        follows_run = precision == "auto" and scored_with["bf16"] and computes_bf16(self.device)
        self.net.bf16 = precision == "bf16" or follows_run

    def predict(
        self, *paths: Any, on_unreadable: Callable[[Path, str], None] = refuse
    ) -> Iterator[Prediction]:
        """For files, folders, bytes, PIL images, arrays, and lists or columns of these."""
        return self.predict_files(self.sources(paths), on_unreadable)

    def sources(self, inputs: Iterable[Any]) -> Iterator[Source]:
        return sources_in(inputs, self._left_out)

    def remarks(self) -> list[str]:
        """What has been left out of the folders so far, and done to the images."""
        return self._left_out.lines() + self._distortions.lines()

    def predict_files(
        self, files: Iterable[Source], on_unreadable: Callable[[Path, str], None] = refuse
    ) -> Iterator[Prediction]:
        """One batch is held at a time."""
        for paths, images in self.batches(files, on_unreadable):
            if self.novelty:
                logits, features = self.analyse(images)
                typicalities = self.novelty.typicality(features).tolist()
            else:
                with self._passing():
                    logits = self.net.score(images.to(self.device)).cpu()
            tables = (table.tolist() for table in (*self.decide(logits), logits))
            for row, (path, scores, chosen, raw) in enumerate(zip(paths, *tables, strict=True)):
                by_name = dict(zip(self.class_names, scores, strict=True))
                answer = Prediction(path, tuple(compress(self.class_names, chosen)), by_name, raw)
                yield self._screened(answer, typicalities[row]) if self.novelty else answer

    def batches(
        self, files: Iterable[Source], on_unreadable: Callable[[Path, str], None] = refuse
    ) -> Iterator[tuple[tuple[Path, ...], Tensor]]:
        """The readable images as the model takes them, with their paths."""
        images = self._decoded(iter(files), on_unreadable)
        while batch := list(islice(images, self.net.pass_size)):
            paths, pixels = zip(*batch, strict=True)
            yield paths, torch.from_numpy(np.stack(pixels))

    def analyse(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the features by which images are compared."""
        with self._passing():
            logits, features = scored_and_described(self.net, images.to(self.device))
        return logits.cpu(), features.cpu()

    def decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and which classes are chosen."""
        scores = probabilities_of(logits, self.trained, multi_label=self.multi_label)
        return scores, chosen_classes(scores, self.net.thresholds.cpu(), self.has_threshold)

    def known_pictures(self) -> KnownPictures:
        """Those of the model's run. A model that has left its run's folder knows none."""
        with suppress(DamagedFileError):
            return KnownPictures.of_run(self.folder, self.form)
        return KnownPictures(Path(), {}, {}, self.form)

    def splits_of(
        self, files: Sequence[Path], groups: Sequence[str]
    ) -> tuple[list[int], list[str]]:
        """Each file's number among its copies, and the split that had it or its group, or ""."""
        return (self.kept or self.known_pictures()).splits_of(files, groups)

    @property
    def is_run(self) -> bool:
        return self.file == self.folder.model and self.folder.finished

    def scored(self) -> dict[str, Tensor]:
        """The run's `ids`, `logits` and `truth` of its scored images, and where that is `known`."""
        stored = load_arrays(self.folder.predictions, PREDICTIONS_FORMAT)
        stored.setdefault("known", np.ones_like(stored["truth"]))
        return {key: torch.from_numpy(stored[key]) for key in ("ids", "logits", "truth", "known")}

    def watch_unknown(self, rate: float) -> None:
        """Mark unknown images from now on, if the model knows enough usual ones."""
        novelty = Novelty.from_saved(self.record["novelty"] or [])
        if not self.novelty and rate * (novelty.images + 1) >= 1:
            self.novelty, self.unknown = novelty, rate

    def maker(self, command: str) -> str:
        """Names what a command makes of this network, however that is calibrated or edited."""
        if self.kept:
            return f"{command} {self.kept.id}"
        digest = hashlib.sha256()
        for name, tensor in self.net.state_dict().items():
            if name != "thresholds" and not name.startswith("calibration."):
                digest.update(tensor.cpu().numpy().tobytes())
        return f"{command} {digest.hexdigest()}"

    @property
    def has_threshold(self) -> Tensor:
        if self.net.calibration and not self.multi_label:
            return self.net.calibration.has_threshold.cpu()
        return torch.full_like(self.trained, self.multi_label)

    def _screened(self, answer: Prediction, typicality: float) -> ScreenedPrediction:
        return ScreenedPrediction.of(answer, typicality <= (self.unknown or 0), typicality)

    @contextmanager
    def _passing(self) -> Iterator[None]:
        remedy = f"Lower --batch-size from {self.net.pass_size}, or choose another --device."
        with self._one_pass, shortage_explained(remedy), without_tf32(self.device):
            yield

    def _decoded(
        self, files: Iterator[Source], on_unreadable: Callable[[Path, str], None]
    ) -> Iterator[tuple[Path, NDArray[np.uint8]]]:
        for source, image in all_decoded(files, self.form, self.net.pass_size):
            if isinstance(image, str):
                on_unreadable(name_of(source), image)
            else:
                self._distortions.add(name_of(source), image[1])
                yield name_of(source), image[0]


def backbone_is_frozen(predictor: Predictor) -> bool:
    net = predictor.net
    return bool(net.backbone_spec.frozen or not predictor.took_steps) and not net.additions


def attach_cache(net: Network, image_shape: tuple[int, ...], cache_root: str | Path | None) -> None:
    def tell(line: str) -> None:
        print(line, file=sys.stderr)

    net.frozen_features = FrozenFeatures(net, image_shape, find_cache_root(cache_root), tell)


def use_cache(predictor: Predictor, cache_root: str | Path | None) -> None:
    if backbone_is_frozen(predictor):
        attach_cache(predictor.net, predictor.image_shape, cache_root)
