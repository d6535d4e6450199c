"""From images to answers, whichever library computes them. It needs no torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.base.wording import printable
from rcl.data.images.distortions import Distortions
from rcl.data.images.form import Form
from rcl.data.own.files import LeftOut
from rcl.data.sources import Source, all_decoded, name_of, sources_in
from rcl.prediction.heat_maps import heat_picture

OnUnreadable = Callable[[Path, str], None]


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


def check_false_alarms(rate: float, usual_images: int, file: Path) -> None:
    check_range("The rate of false alarms", rate, above=0, below=1)
    if not usual_images:
        raise UserError(
            f"{file} does not know what its usual images are like. Give it some with "
            "rcl calibrate, and predict with the file that this writes."
        )
    if rate * (usual_images + 1) < 1:
        raise UserError(
            f"{file} was calibrated on {usual_images:,} images, which is too few for false "
            f"alarms at {rate:g}. It needs at least {math.ceil(1 / rate) - 1:,}."
        )


class Explanation(NamedTuple):
    prediction: Prediction
    heat: dict[str, NDArray[np.float32]]  # each class's score in each cell of the model's square
    source: Source
    form: Form

    @property
    def shown_classes(self) -> tuple[str, ...]:
        """Those that are chosen or, if none is, the likeliest."""
        scores = self.prediction.scores
        return self.prediction.classes or (max(scores, key=scores.__getitem__),)

    def picture(self, name: str | None = None) -> Image.Image:
        """The image under one class's heat map."""
        return heat_picture(self.source, self.heat[name or self.shown_classes[0]], self.form)


class Outcome(NamedTuple):
    """Arrays of either library, with a row for each image."""

    logits: Any
    scores: Any
    chosen: Any
    typicalities: Any = None
    heat: Any = None  # [images, classes, rows, columns]


class Answerer(ABC):
    class_names: tuple[str, ...]
    unknown: float | None  # the rate of false alarms, if it marks unfamiliar images
    has_patches: bool

    def __init__(self, form: Form) -> None:
        self.form, self._left_out = form, LeftOut()
        self._distortions = Distortions(form.fit, form.decoding, is_fixed=True)

    @property
    @abstractmethod
    def batch_size(self) -> int: ...

    @property
    @abstractmethod
    def threads(self) -> int: ...

    @abstractmethod
    def outcome(self, images: NDArray[np.uint8], *, heat: bool) -> Outcome: ...

    @abstractmethod
    def watch_unknown(self, rate: float) -> None:
        """Mark unknown images from now on, if the model knows enough usual ones."""

    @abstractmethod
    def usual_answers(self) -> tuple[list[int], int]:
        """How often each class was chosen for held-out images, and how many those were."""

    def predict(self, *paths: Any, on_unreadable: OnUnreadable = refuse) -> Iterator[Prediction]:
        """For files, folders, bytes, PIL images, arrays, and lists or columns of these."""
        return self.predict_files(self.sources(paths), on_unreadable)

    def explain(self, *paths: Any, on_unreadable: OnUnreadable = refuse) -> Iterator[Explanation]:
        """As `predict`, with the heat maps of the same pass."""
        return self.explanations(self.sources(paths), on_unreadable, heat=True)

    def sources(self, inputs: Iterable[Any]) -> Iterator[Source]:
        return sources_in(inputs, self._left_out)

    def remarks(self) -> list[str]:
        """What has been left out of the folders so far, and done to the images."""
        return self._left_out.lines() + self._distortions.lines()

    def predict_files(
        self, files: Iterable[Source], on_unreadable: OnUnreadable = refuse
    ) -> Iterator[Prediction]:
        return (each.prediction for each in self.explanations(files, on_unreadable, heat=False))

    def require_patches(self) -> None:
        if not self.has_patches:
            raise UserError(
                "This model has no heat maps. They come with rcl learn and strategy=bda, on a "
                "backbone whose last layer is a grid of patches."
            )

    def explanations(
        self, files: Iterable[Source], on_unreadable: OnUnreadable, *, heat: bool
    ) -> Iterator[Explanation]:
        """One batch is held at a time."""
        if heat:
            self.require_patches()
        names = self.class_names
        for sources, images in self.decoded_batches(files, on_unreadable):
            outcome = self.outcome(images, heat=heat)
            tables = (table.tolist() for table in outcome[:3])
            for row, (source, logits, scores, chosen) in enumerate(
                zip(sources, *tables, strict=True)
            ):
                by_name = dict(zip(names, scores, strict=True))
                answer = Prediction(
                    name_of(source), tuple(compress(names, chosen)), by_name, logits
                )
                if self.unknown:
                    typicality = float(outcome.typicalities[row])
                    answer = ScreenedPrediction.of(answer, typicality <= self.unknown, typicality)
                maps = dict(zip(names, np.asarray(outcome.heat[row]), strict=True)) if heat else {}
                yield Explanation(answer, maps, source, self.form)

    def decoded_batches(
        self, files: Iterable[Source], on_unreadable: OnUnreadable
    ) -> Iterator[tuple[tuple[Source, ...], NDArray[np.uint8]]]:
        """The readable images as the model takes them."""
        images = self._decoded(files, on_unreadable)
        while batch := list(islice(images, self.batch_size)):
            sources, pixels = zip(*batch, strict=True)
            yield sources, np.stack(pixels)

    def _decoded(
        self, files: Iterable[Source], on_unreadable: OnUnreadable
    ) -> Iterator[tuple[Source, NDArray[np.uint8]]]:
        for source, image in all_decoded(files, self.form, self.batch_size, self.threads):
            if isinstance(image, str):
                on_unreadable(name_of(source), image)
            else:
                self._distortions.add(name_of(source), image[1])
                yield source, image[0]
