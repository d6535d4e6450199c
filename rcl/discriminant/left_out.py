"""Each image's logits under the discriminant that has seen no image of its unit.

A unit changes the covariance by a matrix of low rank, so the Woodbury identity gives that
discriminant without a new fit. The shrinkage, the rule and the scale stay those of all images.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.heap import trim_heap
from rcl.data.labels import PackedLabels
from rcl.discriminant.moments import IMAGES_AT_A_TIME
from rcl.discriminant.multi_label import Detectors
from rcl.discriminant.novelty import Fold, Novelty, Whitening
from rcl.discriminant.readout import Fit
from rcl.discriminant.sample import STRIP, Sample, Solver, add_upper_product
from rcl.discriminant.single_label import Discriminant
from rcl.discriminant.solver import SHRINKAGES

# A larger unit would also change the shrinkage and the noise, so such ones get fits of their own.
MOST_IMAGES, MOST_SHARE, ALWAYS_SMALL = 256, 0.1, 2
FOLDS = 5  # into which the large units are dealt
ROUNDING = 1e-5
LEAST_SHRINKAGE = 1e-4  # of an axis that is worth keeping


class LeftOut(NamedTuple):
    fit: Fit  # to all images
    logits: Tensor  # NaN for a class that no other unit shows
    novelty: Novelty


def left_out(sample: Sample, solver: Solver | None = None) -> LeftOut:
    """Every class of the sample must have an image. `solver` is the sample's, if at hand."""
    solver = solver or sample.solver()[0]
    assert solver
    fit, units = solver.fit(SHRINKAGES), sample.units
    trim_heap()  # of the search's many tables, before the largest one comes
    logits = torch.full([len(units), len(fit.bias)], torch.nan)
    distances = torch.full([len(units)], torch.nan)
    sizes = units.bincount()[units]
    is_small = sizes <= max(ALWAYS_SMALL, min(MOST_IMAGES, MOST_SHARE * len(units)))

    whitened = Whitened(solver, fit.shrinkage, len(units))
    for rows in equal_units(units, sizes, is_small):
        flat = rows.flatten()
        images = whitened.images(sample.features[flat]).unflatten(0, rows.shape)
        own_logits, squares = whitened.without_units(images, sample.labels[flat])
        logits[flat] = own_logits.flatten(0, 1)
        distances[flat] = (whitened.penalty * squares.flatten()).clamp_min(0).sqrt()

    for is_held in folds_of_units(sample, ~is_small):
        other, present = sample.solver((~is_held).nonzero().flatten())
        if other:
            other_fit = other.fit([fit.shrinkage])
            whitening = whitening_of(other, fit.shrinkage)
            for rows in is_held.nonzero().flatten().split(IMAGES_AT_A_TIME):
                features = sample.features[rows].float()
                logits[rows[:, None], present] = F.linear(features, *other_fit[:2])
                distances[rows] = whitening.distances(features)
    usual = distances[distances.isfinite()].sort().values
    return LeftOut(fit, logits, Novelty([Fold(whitening_of(solver, fit.shrinkage), usual)]))


def equal_units(units: Tensor, sizes: Tensor, wanted: Tensor) -> Iterator[Tensor]:
    """Batches of rows as [units, images of each]."""
    order = units.argsort(stable=True)
    for size in sizes[wanted].unique().tolist():
        yield from order[sizes[order] == size].view(-1, size).split(IMAGES_AT_A_TIME // size)


def folds_of_units(sample: Sample, wanted: Tensor) -> Iterator[Tensor]:
    """Masks. Units are dealt in the order of their classes, so a class is spread over the folds."""
    rows = wanted.nonzero().flatten()
    cells, classes = sample.labels[rows].positive_cells()
    by_class = sample.units[rows[cells[classes.argsort(stable=True)]]]
    in_order = [*dict.fromkeys([*by_class.tolist(), *sample.units[rows].tolist()])]
    for fold in range(min(FOLDS, len(in_order))):
        yield torch.isin(sample.units, torch.tensor(in_order[fold::FOLDS]))


def whitening_of(solver: Solver, shrinkage: float) -> Whitening:
    """To the nearest class mean or, for multi-label images, to the mean of all."""
    spectrum = solver.spectrum
    shrinkages = 1 - (spectrum.penalty(shrinkage) * spectrum.precisions(shrinkage)).sqrt()
    means = solver.centre[None]
    if isinstance(solver, Discriminant):
        means = means + solver.means @ spectrum.axes.T
    kept = shrinkages >= min(LEAST_SHRINKAGE, float(shrinkages.max()))
    return Whitening(means, spectrum.axes.T[kept], shrinkages[kept])


class Whitened:
    """In these coordinates, the discriminant's products are plain ones.

    Below, tensors are [units, images, ...]. Whatever a unit's absence moves, it moves along the
    unit's own residuals, and `moves` and `reach` say by what multiples of each.
    """

    def __init__(self, solver: Solver, shrinkage: float, images: int) -> None:
        self.solver, self.penalty = solver, solver.spectrum.penalty(shrinkage)
        self.precisions = solver.spectrum.precisions(shrinkage)
        self.axes = solver.spectrum.axes * self.precisions.sqrt()
        self.means = solver.means * self.precisions.sqrt()
        self.among_means, self.is_triangular = self.means @ self.means.T, False
        if images > len(self.axes):
            self._turn_to_triangle()

    def _turn_to_triangle(self) -> None:
        """Turned so, the axes give the same products, and half of their values are 0."""
        precision = torch.zeros_like(self.axes)
        add_upper_product(precision, self.axes.T)
        factor, has_failed = torch.linalg.cholesky_ex(precision.T)
        if not has_failed:
            self.means = self.solver.means @ self.solver.spectrum.axes.T @ factor
            self.axes, self.is_triangular = factor, True

    def images(self, features: Tensor) -> Tensor:
        centred = features.to(torch.float32, copy=True).sub_(self.solver.centre)
        if not self.is_triangular:
            return centred @ self.axes
        for start in range(0, len(self.axes), STRIP):
            strip = slice(start, start + STRIP)
            centred[:, strip] = centred[:, start:] @ self.axes[start:, strip]
        return centred

    def without_units(self, images: Tensor, labels: PackedLabels) -> tuple[Tensor, Tensor]:
        """The logits, and the squared distances."""
        positive = labels.positive.float().unflatten(0, images.shape[:2])
        left = self.solver.sizes - positive.sum(1, keepdim=True)  # of each class's images
        if isinstance(self.solver, Discriminant):
            logits, squares = self._single_label(self.solver, images, positive, left)
        else:
            logits, squares = self._multi_label(self.solver, images, positive, left)
        return logits.masked_fill(left == 0, torch.nan), squares

    def _single_label(
        self, solver: Discriminant, images: Tensor, positive: Tensor, left: Tensor
    ) -> tuple[Tensor, Tensor]:
        classes, count, eye = positive.argmax(2), len(self.means), torch.eye(images.shape[1])
        residuals = images - self.means[classes]
        among, with_means = residuals @ residuals.mT, residuals @ self.means.T
        others = left[:, 0].gather(1, classes)[:, :, None]
        pull = torch.where(others > 0, 1 / others, 0)
        moves, reach = pull * (1 / count - positive), eye + pull / count
        is_mate = (classes[:, :, None] == classes[:, None]) & (others > 0)
        gain = gain_of(eye - is_mate / solver.sizes[classes][:, None], among, solver.freedom)

        with_own = with_means.gather(2, classes[:, None].expand_as(among))
        with_moved, with_images = with_means + among @ moves, with_own + among @ reach
        gained, plain_lengths = gain @ with_moved, self.among_means.diagonal()
        products = self.among_means[classes] + reach.mT @ with_means
        products += with_images.mT @ (moves + gained)
        lengths = plain_lengths + (moves * (with_means + with_moved) + with_moved * gained).sum(1)
        own = reach * (with_own + with_images) + with_images * (gain @ with_images)
        squares = (plain_lengths[classes] + own.sum(1))[:, :, None] - 2 * products
        squares += lengths[:, None].masked_fill(left == 0, torch.inf)

        sizes = left[:, 0].clamp_min(1)
        noise = solver.noise(self.precisions) / sizes
        factors, offsets = torch.vmap(solver.choice.rule)(lengths, noise, sizes)
        logits = solver.choice.scale * (products * factors[:, None] + offsets[:, None])
        return logits, squares.amin(2)

    def _multi_label(
        self, solver: Detectors, residuals: Tensor, positive: Tensor, left: Tensor
    ) -> tuple[Tensor, Tensor]:
        eye, left = torch.eye(residuals.shape[1]), left.clamp_min(1)
        pull, among = 1 / max(1, solver.images - len(eye)), residuals @ residuals.mT
        with_means = residuals @ self.means.T * (solver.sizes / left)
        moves, reach = pull - positive / left, eye + pull
        gain = gain_of(eye - 1 / solver.images, among, solver.images)

        with_moved, with_images = with_means + among @ moves, among @ reach
        products = reach @ with_means + with_images.mT @ (moves + gain @ with_moved)
        squares = (with_images * (reach + gain @ with_images)).sum(1)
        return products * solver.factors + solver.offsets, squares


def gain_of(centring: Tensor, among: Tensor, freedom: float) -> Tensor:
    """What the inverse covariance gains along the residuals, once they have left it."""
    values, axes = torch.linalg.eigh(freedom * centring - among)
    return axes / values.clamp_min(ROUNDING * freedom)[:, None] @ axes.mT
