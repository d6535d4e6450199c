"""A saved model with the preprocessing of its training."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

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
from rcl.classifier.kept import KeptModel
from rcl.data.images.form import Form
from rcl.data.known_pictures import KnownPictures
from rcl.data.location import find_cache_root
from rcl.data.sources import Source, name_of
from rcl.discriminant.novelty import Novelty
from rcl.features.frozen import (
    INT8_NEEDS_FROZEN,
    Analysis,
    FrozenFeatures,
    analysis_of,
)
from rcl.models.calibration import chosen_classes, probabilities_of
from rcl.models.network import Network
from rcl.models.saved import network_from, read_model, require_no_task
from rcl.models.trusted import TrustedCode
from rcl.prediction.answers import Answerer, OnUnreadable, Outcome, check_false_alarms, refuse
from rcl.prediction.answers import Prediction as Prediction
from rcl.prediction.answers import ScreenedPrediction as ScreenedPrediction
from rcl.record.folder import RunFolder
from rcl.record.migrations import PREDICTIONS_FORMAT
from rcl.record.model_folder import is_kept
from rcl.training.device.hardware import choose_device, computes_bf16, without_tf32


@contextmanager
def shortage_explained(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise UserError(f"Out of memory. {remedy}") from error
        raise


class Predictor(Answerer):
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
        try:
            with shortage_explained("The model does not fit this machine. Close other programs."):
                model = kept.record(needs_novelty=bool(unknown)) if kept else read_model(file)
                require_no_task(model, file)
                if model["refusal"]:
                    raise UserError(
                        f"{file} is refused. {model['refusal']}\nThen train again, with rerun=true."
                    )
                super().__init__(Form.of(model))
                with torch.random.fork_rng(devices=[]):  # building a network draws its weights
                    self.net = network_from(model, TrustedCode(config_dir, parts))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise DamagedFileError(f"Cannot read {file}: it is not a model of rcl's.") from error
        scored_with = model["scored_with"]
        follows_int8 = precision == "auto" and scored_with["int8"] and device in ("auto", "cpu")
        self.net.int8 = precision == "int8" or follows_int8
        self.device = choose_device("cpu" if self.net.int8 else device)
        with shortage_explained(f"The model does not fit on {self.device}. Use --device cpu."):
            self.net.to(self.device)
        self.record = {key: part for key, part in model.items() if key != "weights"}
        self.side, self.channels, self.fit, self.decoding = self.form
        self.image_shape, self.unknown = (self.side, self.side, self.channels), unknown
        self.novelty = None if unknown is None else Novelty.from_saved(model["novelty"] or [])
        if self.novelty and unknown is not None:
            check_false_alarms(unknown, self.novelty.images, file)
        self._one_pass = Lock()  # a pass hooks into the network's layers, and sets its modes
        self.has_patches = self.net.head_spec.patches
        self.class_names, self.multi_label = self.net.class_names, self.net.multi_label

        self.took_steps, trained = scored_with["took_steps"], set(scored_with["trained"])
        self.trained = torch.tensor([name in trained for name in self.class_names])
        self.net.pass_size = scored_with["pass_size"] if batch_size is None else batch_size
        check_range("batch_size", self.net.pass_size, at_least=1, at_most=MAX_PASS_SIZE)
        follows_run = precision == "auto" and scored_with["bf16"] and computes_bf16(self.device)
        self.net.bf16 = precision == "bf16" or follows_run
        if self.net.int8:
            if not backbone_is_frozen(self):
                raise UserError(INT8_NEEDS_FROZEN)
            cache = attach_cache(self.net, self.image_shape, None)
            cache.stores = False
            cache.known_graph = kept.graph() if kept and scored_with["int8"] else b""

    @property
    def batch_size(self) -> int:
        return self.net.pass_size

    @property
    def threads(self) -> int:
        return torch.get_num_threads()

    def outcome(self, images: NDArray[np.uint8], *, heat: bool) -> Outcome:
        pixels, typicalities, maps = torch.from_numpy(images), None, None
        if self.novelty or heat:
            logits, features, grids = self.analyse(pixels, patches=heat)
            typicalities = self.novelty.typicality(features) if self.novelty else None
            maps = self.heat_of(grids) if heat else None
        else:
            with self._passing():
                logits = self.net.score(pixels.to(self.device)).cpu()
        return Outcome(logits, *self.decide(logits), typicalities, maps)

    def batches(
        self, files: Iterable[Source], on_unreadable: OnUnreadable = refuse
    ) -> Iterator[tuple[tuple[Path, ...], Tensor]]:
        """The readable images as the model takes them, with their paths."""
        for sources, images in self.decoded_batches(files, on_unreadable):
            yield tuple(map(name_of, sources)), torch.from_numpy(images)

    def analyse(self, images: Tensor, *, patches: bool = False) -> Analysis:
        with self._passing():
            analysis = analysis_of(self.net, images.to(self.device), patches=patches)
        return Analysis(*(part.cpu() for part in analysis))

    def heat_of(self, grids: Tensor) -> Tensor:
        """As [images, classes, rows, columns]."""
        maps = self.net.patch_head.maps(grids.to(self.device)).cpu()
        return maps.mT.unflatten(2, grids.shape[1:3])

    def usual_answers(self) -> tuple[list[int], int]:
        if self.kept:
            tally = self.kept.fitted.held_out
            return tally.answers.tolist(), tally.answered
        if self.is_run:
            with suppress(DamagedFileError):
                chosen = self.decide(self.scored()["logits"])[1]
                return chosen.sum(0).tolist(), len(chosen)
        return [], 0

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

    @contextmanager
    def _passing(self) -> Iterator[None]:
        remedy = f"Lower --batch-size from {self.net.pass_size}, or choose another --device."
        with self._one_pass, shortage_explained(remedy), without_tf32(self.device):
            yield


def backbone_is_frozen(predictor: Predictor) -> bool:
    net = predictor.net
    return bool(net.backbone_spec.frozen or not predictor.took_steps) and not net.additions


def attach_cache(
    net: Network, image_shape: tuple[int, ...], cache_root: str | Path | None
) -> FrozenFeatures:
    def tell(line: str) -> None:
        print(line, file=sys.stderr)

    cache = FrozenFeatures(net, image_shape, find_cache_root(cache_root), tell)
    if isinstance(net.frozen_features, FrozenFeatures):
        cache.known_graph = net.frozen_features.known_graph
    net.frozen_features = cache
    return cache


def use_cache(predictor: Predictor, cache_root: str | Path | None) -> None:
    if backbone_is_frozen(predictor):
        attach_cache(predictor.net, predictor.image_shape, cache_root)
