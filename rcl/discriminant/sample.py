"""Labelled features that can all be read, and the discriminant of their sums."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from rcl.data.labels import PackedLabels
from rcl.discriminant.moments import IMAGES_AT_A_TIME, Moments
from rcl.discriminant.multi_label import Detectors
from rcl.discriminant.single_label import Discriminant, folds_for

STRIP = 256  # rows of the scatter at a time, of which only those above the diagonal are computed

Solver = Discriminant | Detectors


class Spread(NamedTuple):
    """It takes long to compute, and no label changes it."""

    mean: Tensor
    scatter: Tensor


class Sums(NamedTuple):
    """Of images that are not at hand. The last three have a row for each class."""

    images: int
    mean: Tensor
    scatter: Tensor
    sums: Tensor  # [classes, parts, features]
    counts: Tensor
    labelled: Tensor  # how many of the images have a label for the class

    @classmethod
    def of(cls, moments: Moments, labelled: Tensor) -> "Sums":
        parts = (moments.mean, moments.scatter, moments.sums, moments.counts)
        return cls(int(moments.images), *parts, labelled)

    def add_to(self, moments: Moments, labelled: Tensor, classes: Tensor) -> None:
        """`classes` are the numbers that its own have there."""
        moments.scatter += self.scatter
        moments.count_in(self.images, self.mean)
        parts = moments.counts.shape[1]
        cells = (classes[:, None] * parts + torch.arange(self.counts.shape[1]) % parts).flatten()
        moments.sums.flatten(0, 1).index_add_(0, cells, self.sums.flatten(0, 1))
        moments.counts.flatten().index_add_(0, cells, self.counts.flatten())
        labelled.index_add_(0, classes, self.labelled)


def empty_moments(features: int, classes: int, *, multi_label: bool) -> tuple[Moments, Tensor]:
    """With each class's number of labelled images."""
    return Moments(features, classes, 1 if multi_label else folds_for(classes)), torch.zeros(
        classes
    )


class Features(Protocol):
    """A tensor of any precision, or what reads its rows when they are asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Tensor | slice, /) -> Tensor: ...


@dataclass(frozen=True)
class Sample:
    features: Features
    labels: PackedLabels
    units: Tensor  # a number for each image, which its group and its copies share
    foreign: Sums | None = None
    spread: Spread | None = None  # of all its features, if that is known already

    def moments(self, rows: Tensor | None = None, least_units: int = 1) -> tuple[Moments, Tensor]:
        """Of these rows and the foreign sums, with each class's number of labelled images.

        A class's units are dealt to its parts, so that each part has at least so many.
        """
        rows = torch.arange(len(self.units)) if rows is None else rows
        classes, width = len(self.labels.columns), self.features.shape[1]
        moments, labelled = empty_moments(width, classes, multi_label=self.labels.multi_label)
        own, shown = self.labels[rows].positive_cells()
        ranks, units = ranks_in_class(self.units[rows[own]], shown, classes)
        places = ranks % (units // least_units).clamp(1, moments.counts.shape[1])[shown]
        for cells in torch.arange(len(own)).split(IMAGES_AT_A_TIME):
            features = self.features[rows[own[cells]]].float()
            moments.add_positives(features, shown[cells], places[cells])
        for some in rows.split(IMAGES_AT_A_TIME):
            labelled += self.labels[some].known.sum(0) if self.labels.multi_label else len(some)
        is_whole = len(rows) == len(self.units)
        mean, scatter = self.spread if self.spread and is_whole else self.spread_of(rows)
        moments.images, moments.mean, moments.scatter = len(rows), mean.clone(), scatter.clone()
        if self.foreign:
            self.foreign.add_to(moments, labelled, torch.arange(classes))
        return moments, labelled

    def of_classes(self, classes: Tensor) -> "Sample":
        foreign = self.foreign and Sums(*self.foreign[:3], *(x[classes] for x in self.foreign[3:]))
        return replace(self, labels=self.labels.of_classes(classes), foreign=foreign)

    def spread_of(self, rows: Tensor) -> Spread:
        moments = Moments(self.features.shape[1], 0)
        for start in range(0, len(rows), IMAGES_AT_A_TIME):
            features = self.features[rows[start : start + IMAGES_AT_A_TIME]].float()
            mean = features.mean(0)
            add_upper_product(moments.scatter, features.sub_(mean))
            moments.count_in(len(features), mean)
        return Spread(moments.mean, moments.scatter.triu() + moments.scatter.triu(1).T)

    def solver(self, rows: Tensor | None = None) -> tuple[Solver | None, Tensor]:
        """With the numbers of the classes that have an image."""
        moments, labelled = self.moments(rows)
        unlabelled = moments.images - labelled
        return solver_of(moments, unlabelled, multi_label=self.labels.multi_label), moments.present


def solver_of(moments: Moments, unlabelled: Tensor, *, multi_label: bool) -> Solver | None:
    """None while no class has an image."""
    if not len(moments.present):
        return None
    return Detectors(moments, unlabelled) if multi_label else Discriminant(moments)


def ranks_in_class(units: Tensor, classes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The place of each cell's unit among its class's, and each class's number of units."""
    span = 1 + int(units.max()) if len(units) else 1
    pairs, places = (classes * span + units).unique(return_inverse=True)
    sizes = (pairs // span).bincount(minlength=count)
    return places - (sizes.cumsum(0) - sizes)[classes], sizes


def add_upper_product(matrix: Tensor, rows: Tensor) -> None:
    for start in range(0, len(matrix), STRIP):
        strip = slice(start, start + STRIP)
        matrix[strip, start:].addmm_(rows[:, strip].T, rows[:, start:])
