"""Gather a model's three lists, and the labelled images that are nearest to each image in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.wording import counted
from rcl.data.images.mapped import Images, pixel_digests
from rcl.data.images.sketches import Sketches, sketch
from rcl.data.labels import PackedLabels
from rcl.data.sources import Unreadable
from rcl.discriminant.novelty import Novelty
from rcl.discriminant.sample import Sample
from rcl.prediction.predictor import Predictor
from rcl.reviewing.findings import (
    Candidate,
    Finding,
    Mistake,
    Names,
    Neighbour,
    Picture,
    Suspect,
    class_in_question,
)
from rcl.reviewing.mistakes import ClassSummary
from rcl.reviewing.next_labels import Appraisal, most_useful, worths

# What the page shows. The CSV files have all rows.
SHOWN_MISTAKES, MOST_PER_CLASS, SHOWN_PER_LIST = 2000, 12, 200
NEIGHBOURS, IMAGES_AT_A_TIME = 3, 8192


@dataclass
class Review:
    class_names: Sequence[str]
    multi_label: bool
    scored_images: int = 0
    mistakes: list[Mistake] = field(default_factory=list)
    classes: list[ClassSummary] = field(default_factory=list)
    judged_images: int = 0
    suspects: list[Suspect] = field(default_factory=list)
    unlabelled_images: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    neighbours: dict[str, list[Neighbour]] = field(default_factory=dict)  # by the picture's path
    heat: dict[tuple[str, str], NDArray[np.float32]] = field(default_factory=dict)  # by path, class
    remarks: list[str] = field(default_factory=list)
    model: str = ""  # the kept model that takes the labels

    def shown_mistakes(self, summary: ClassSummary) -> list[Mistake]:
        with_mistakes = max(1, sum(bool(each.mistakes) for each in self.classes))
        return summary.mistakes[: max(1, min(MOST_PER_CLASS, SHOWN_MISTAKES // with_mistakes))]

    def shown(self) -> list[Finding]:
        mistakes = [each for summary in self.classes for each in self.shown_mistakes(summary)]
        return [*self.suspects[:SHOWN_PER_LIST], *self.candidates[:SHOWN_PER_LIST], *mistakes]


class Labelled(NamedTuple):
    sample: Sample
    picture: Callable[[int], Picture]
    novelty: Novelty | None


class Reviewer(ABC):
    judges_by_own_features = True

    def __init__(self, predictor: Predictor, tell: Callable[[str], None]) -> None:
        self.predictor, self.tell = predictor, tell
        self.review = Review(predictor.class_names, predictor.multi_label)
        self.labelled: Labelled | None = None
        self.rows: dict[str, int] = {}  # of the labelled pictures that are in a list, by path

    @abstractmethod
    def find_mistakes(self) -> None: ...

    @abstractmethod
    def find_suspects(self) -> None:
        """It also sets `labelled`, if the training images can be had."""

    @abstractmethod
    def features(self, images: Images) -> Tensor:
        """Of the kind that the labelled images have."""

    @abstractmethod
    def new_rows(
        self, files: Sequence[Path], likenesses: list[bytes], sketches: Sketches
    ) -> list[int]:
        """One of each picture, and none that the model has had with a label."""

    @abstractmethod
    def class_sizes(self) -> Tensor: ...

    def run(self, unlabelled: Iterable[Any] = (), count: int = 200) -> Review:
        self.find_mistakes()
        self.find_suspects()
        if unlabelled:
            self.find_candidates(unlabelled, count)
        if self.labelled:
            self.find_neighbours(self.labelled)
        if self.predictor.has_patches:
            self.find_heat_maps()
        return self.review

    def find_candidates(self, unlabelled: Iterable[Any], count: int) -> None:
        predictor, review, unreadable = self.predictor, self.review, Unreadable()
        novelty, sizes = self.labelled and self.labelled.novelty, self.class_sizes()
        appraisals, likenesses, sketches = [], [], []
        for paths, images in predictor.batches(predictor.sources(unlabelled), unreadable):
            logits, features, _ = predictor.analyse(images)
            probabilities, chosen = predictor.decide(logits)
            typicalities = torch.ones(len(images))
            if novelty:
                is_own = self.judges_by_own_features
                typicalities = novelty.typicality(features if is_own else self.features(images))
            each = worths(probabilities, typicalities, sizes, multi_label=predictor.multi_label)
            likenesses += pixel_digests(images)
            sketches.append(sketch(images))
            for path, answers, own in zip(paths, chosen.tolist(), each.tolist(), strict=True):
                suggested = tuple(compress(predictor.class_names, answers))
                appraisals.append(Appraisal(Picture(str(path.absolute()), path), suggested, own))
        if not appraisals:
            raise UserError("No readable image is among the unlabelled ones. Check their path.")
        files = [Path(each.picture.path) for each in appraisals]
        new = self.new_rows(files, likenesses, np.concatenate(sketches))
        review.unlabelled_images = len(appraisals)
        review.candidates = most_useful([appraisals[row] for row in new], count)
        review.remarks += [*unreadable.lines(), *predictor.remarks()]
        for number, words in (
            (unreadable.count, "unreadable"),
            (len(appraisals) - len(new), "labelled already or a copy"),
        ):
            if number:
                review.remarks.append(f"Left out, as {words}: {counted(number, 'image')}.")

    def find_neighbours(self, labelled: Labelled) -> None:
        """Outside a labelled image's own unit, whose label is no evidence."""
        sample, pictures = labelled.sample, {e.picture.path: e.picture for e in self.review.shown()}
        own = {path: self.rows[path] for path in pictures if path in self.rows}
        others = {path: self._pixels(each) for path, each in pictures.items() if path not in own}
        images = {path: pixels for path, pixels in others.items() if pixels is not None}
        rows = torch.tensor([*own.values()], dtype=torch.int64)
        features = sample.features[rows].float()
        if images:
            features = torch.cat([features, self.features(torch.stack([*images.values()]))])
        units = torch.cat([sample.units[rows], torch.full([len(images)], -1)])
        for path, near in zip([*own, *images], nearest(features, units, sample), strict=True):
            names = names_of(sample.labels[torch.tensor(near).long()], self.review.class_names)
            self.review.neighbours[path] = [*map(Neighbour, map(labelled.picture, near), names)]

    def find_heat_maps(self) -> None:
        """The patches come from the feature cache, which got them with the features."""
        predictor, review = self.predictor, self.review
        numbers = {name: number for number, name in enumerate(review.class_names)}
        findings = iter(review.shown())
        while batch := list(islice(findings, predictor.batch_size)):
            wanted = [
                (finding.picture.path, name, pixels)
                for finding in batch
                if (name := class_in_question(finding, multi_label=review.multi_label))
                and (pixels := self._pixels(finding.picture)) is not None
            ]
            if wanted:
                images = torch.stack([pixels for *_, pixels in wanted])
                maps = predictor.heat_of(predictor.analyse(images, patches=True).grids)
                for (path, name, _), own in zip(wanted, maps, strict=True):
                    review.heat[path, name] = own[numbers[name]].numpy().copy()

    def _pixels(self, picture: Picture) -> Tensor | None:
        if not isinstance(picture.source, Path):
            return picture.source
        pixels = self.predictor.form.pixels(picture.source)
        return None if pixels is None else torch.tensor(pixels)


def nearest(features: Tensor, units: Tensor, sample: Sample) -> list[list[int]]:
    best, places = [], []
    for start in range(0, len(sample.units), IMAGES_AT_A_TIME):
        part = sample.features[start : start + IMAGES_AT_A_TIME]
        is_own = units[:, None] == sample.units[start : start + len(part)]
        products = (features @ part.float().T).masked_fill(is_own, -torch.inf)
        values, rows = products.topk(min(NEIGHBOURS, len(part)))
        best.append(values)
        places.append(rows + start)
    values, order = torch.cat(best, 1).topk(min(NEIGHBOURS, len(sample.units)))
    found = torch.cat(places, 1).gather(1, order)
    return [rows[own.isfinite()].tolist() for rows, own in zip(found, values, strict=True)]


def names_of(labels: PackedLabels, names: Sequence[str]) -> list[Names]:
    return [tuple(compress(names, row)) for row in labels.positive.tolist()]
