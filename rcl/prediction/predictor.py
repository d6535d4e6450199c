"""A saved model with the preprocessing of its training."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.config_dirs import ConfigDirs
from rcl.base.errors import UserError, is_out_of_memory
from rcl.base.files import DamagedFileError
from rcl.base.rules import check_range
from rcl.base.settings import BATCHES_A_PASS, HardwareSettings
from rcl.base.tensor_files import load_tensors
from rcl.base.wording import printable
from rcl.data.decode import Reading, read_image, why_unreadable
from rcl.data.decoding import Decoding
from rcl.data.distortions import Distortions
from rcl.data.own.files import LeftOut, image_files
from rcl.models.saved import MODEL_FORMAT, network_from, require_no_task
from rcl.models.trusted import TrustedCode
from rcl.record.folder import RunFolder
from rcl.training.hardware import choose_device, computes_bf16, without_tf32

MAX_BATCH_SIZE = 4096


class Prediction(NamedTuple):
    path: Path
    classes: tuple[str, ...]  # the best one, or all that reach their thresholds
    scores: dict[str, float]  # from 0 to 1
    logits: list[float]  # as in a run's predictions.npz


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


class Predictor:
    """`run` is a run's folder or its model.pt. Precision and batch size default to the run's.

    A model's custom parts must be named by the files under `config_dir`, or be among `parts`.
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
    ) -> None:
        HardwareSettings(device=device, precision=precision)
        run = Path(run).expanduser()
        self.folder = RunFolder(run.parent if run.is_file() else run)
        file = run if run.is_file() else self.folder.model
        if not file.is_file():
            raise UserError(f"{run} holds no model.pt. Give a finished run's folder, or that file.")
        self.device = choose_device(device)
        try:
            with shortage_explained("The model does not fit this machine. Close other programs."):
                model = load_tensors(file, MODEL_FORMAT)
                require_no_task(model, file)
                if model.get("refusal"):
                    raise UserError(
                        f"{file} is refused. {model['refusal']}\nThen train again, with rerun=true."
                    )
                preprocessing = model["preprocessing"]
                self.side, _, self.channels = preprocessing["image_shape"]
                with torch.random.fork_rng(devices=[]):  # building a network draws its weights
                    self.net = network_from(model, TrustedCode(config_dir, parts))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise DamagedFileError(f"Cannot read {file}: it is not a model of rcl's.") from error
        with shortage_explained(f"The model does not fit on {self.device}. Use --device cpu."):
            self.net.to(self.device)
        self.fit: str = preprocessing.get("fit", "stretch")
        self.decoding = Decoding.from_saved(preprocessing.get("decoding"))
        self.on_decoded: list[Callable[[Path, NDArray[np.uint8]], None]] = []
        self._left_out = LeftOut()
        self._distortions = Distortions(self.fit, self.decoding, is_fixed=True)
        self.class_names, self.multi_label = self.net.class_names, self.net.multi_label

        was_bf16, pass_size, trained = False, self.net.pass_size, set(self.class_names)
        with suppress(DamagedFileError, KeyError, TypeError):  # a model may travel alone
            result: dict[str, Any] = self.folder.read_result()
            if result["weights_sha256"] == self.net.sha256():
                was_bf16 = result["environment"]["precision"] == "bf16"
                pass_size = min(BATCHES_A_PASS * result["config"]["batch_size"], MAX_BATCH_SIZE)
                trained = {name for task in result["stream"]["tasks"] for name in task["classes"]}
        self.trained = torch.tensor([name in trained for name in self.class_names])
        self.net.pass_size = pass_size if batch_size is None else batch_size
        check_range("batch_size", self.net.pass_size, at_least=1, at_most=MAX_BATCH_SIZE)
        follows_run = precision == "auto" and was_bf16 and computes_bf16(self.device)
        self.net.bf16 = precision == "bf16" or follows_run

    def predict(
        self, *paths: str | Path, on_unreadable: Callable[[Path, str], None] = refuse
    ) -> Iterator[Prediction]:
        """For image files, and all those under folders."""
        return self.predict_files(image_files(paths, self._left_out), on_unreadable)

    def remarks(self) -> list[str]:
        """What has been left out of the folders so far, and done to the images."""
        return self._left_out.lines() + self._distortions.lines()

    def predict_files(
        self, files: Iterable[Path], on_unreadable: Callable[[Path, str], None] = refuse
    ) -> Iterator[Prediction]:
        """One batch is held at a time."""
        images = self._decoded(iter(files), on_unreadable)
        while batch := list(islice(images, self.net.pass_size)):
            paths, pixels = zip(*batch, strict=True)
            logits = self._score(pixels)
            tables = (table.tolist() for table in (*self._decide(logits), logits))
            for path, scores, chosen, raw in zip(paths, *tables, strict=True):
                by_name = dict(zip(self.class_names, scores, strict=True))
                yield Prediction(path, tuple(compress(self.class_names, chosen)), by_name, raw)

    def _score(self, pixels: tuple[NDArray[np.uint8], ...]) -> Tensor:
        remedy = f"Lower --batch-size from {self.net.pass_size}, or choose another --device."
        with shortage_explained(remedy), without_tf32(self.device):
            return self.net.score(torch.from_numpy(np.stack(pixels)).to(self.device)).cpu()

    def _decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and which classes are chosen."""
        logits = logits.masked_fill(~self.trained, -torch.inf)
        if self.multi_label:
            return logits.sigmoid(), logits.sigmoid() >= self.net.thresholds.cpu()
        return logits.softmax(1), logits.argmax(1, keepdim=True) == torch.arange(logits.shape[1])

    def _decoded(
        self, files: Iterator[Path], on_unreadable: Callable[[Path, str], None]
    ) -> Iterator[tuple[Path, NDArray[np.uint8]]]:
        def attempt(file: Path) -> tuple[NDArray[np.uint8], Reading] | str:
            try:
                return read_image(file, self.side, self.channels, self.fit, self.decoding)
            except Exception as error:  # each format's decoder has errors of its own
                return why_unreadable(error)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            while batch := list(islice(files, self.net.pass_size)):
                for file, image in zip(batch, pool.map(attempt, batch), strict=True):
                    if isinstance(image, str):
                        on_unreadable(file, image)
                        continue
                    pixels, reading = image
                    self._distortions.add(file, reading)
                    for listener in self.on_decoded:
                        listener(file, pixels)
                    yield file, pixels
