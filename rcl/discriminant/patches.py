"""Each class's direction among an image's patches: its heat map, and its score at the best patch.

That score helps where a class fills a small part of its images, and hurts elsewhere. Moments can
tell which: if a pooling in which large areas count little predicts the labels better than the
plain mean does, then the classes show in small parts.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.discriminant.moments import Moments
from rcl.discriminant.multi_label import Detectors
from rcl.discriminant.solver import SHRINKAGES

MOST_SHARE = 2 / 3  # of the best patch in a class's logit
GAINS = (0.02, 0.06)  # the falls in squared error, from which and up to which that share grows
LIKENESS_POWER = 4
DEPENDENCE = 0.8  # neighbouring cells are alike, so their maximum is lower than independent ones'
GRIDS_AT_A_TIME = 256


def cells_of(grids: Tensor) -> Tensor:
    """As unit vectors, in [images, cells, features]."""
    return F.normalize(grids.flatten(1, 2).float(), dim=2)


def poolings_of(grids: Tensor) -> Tensor:
    """Side by side: the cells' mean, and a democratic one (Jégou and Zisserman, 2014).

    In that, a cell counts the less, the more cells are like it.
    """
    parts = []
    for cells in map(cells_of, grids.split(GRIDS_AT_A_TIME)):
        crowds = (cells @ cells.mT).clamp_min(0).pow(LIKENESS_POWER).sum(2, keepdim=True)
        sums = cells.sum(1), (cells / crowds.clamp_min(1)).sum(1)
        parts.append(torch.cat([*map(F.normalize, sums)], dim=1))
    return torch.cat(parts)


class CellSpread(Moments):
    """The cells' covariance within an image. Its one class sums the images' mean cells."""

    def __init__(self, features: int) -> None:
        super().__init__(features, 1, centred=False)

    def add_grids(self, grids: Tensor) -> None:
        for cells in map(cells_of, grids.split(GRIDS_AT_A_TIME)):
            means = cells.mean(1, keepdim=True)
            self.add_images((cells - means).flatten(0, 1))
            self.sums += means.sum(0)
            self.counts += len(cells)

    def usual_peaks(self, directions: Tensor) -> Tensor:
        """The expected score of an image's best cell, if the cells were Gaussian."""
        images = float(self.counts.sum())
        cells = self.images / images
        reach = DEPENDENCE * NormalDist().inv_cdf((cells - 0.375) / (cells + 0.25))  # Blom, 1958
        variances = (directions @ self.scatter * directions).sum(1) / self.images
        return directions @ self.sums[0, 0] / images + reach * variances.clamp_min(0).sqrt()


class PatchFit(NamedTuple):
    """A row for each class. A logit is the best cell's product with a direction, plus a bias."""

    directions: Tensor
    bias: Tensor
    shares: Tensor  # of that logit in the class's own
    shrinkage: float = 1.0

    @classmethod
    def of(cls, moments: Moments, directions: Tensor | None = None) -> "PatchFit":
        """`directions` are of the classes that are present. They get no share."""
        rows = torch.zeros(len(moments.sums), len(moments.mean))
        if directions is not None:
            rows[moments.present] = directions
        return cls(rows, torch.zeros(len(rows)), torch.zeros(len(rows)))

    def logits(self, grids: Tensor) -> Tensor:
        return F.linear(cells_of(grids), self.directions, self.bias).amax(1)

    def completed(self, weight: Tensor) -> "PatchFit":
        """A class without images takes its classifier's `weight` for the pooled patches."""
        has_own = self.directions.any(1, keepdim=True)
        return self._replace(directions=self.directions.where(has_own, weight))

    def joined(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """What stays of a linear classifier, beside the best cells' products times the shares."""
        return (1 - self.shares[:, None]) * weight, bias.lerp(self.bias, self.shares)


def heat_directions(moments: Moments) -> PatchFit:
    """From the moments of the mean patch, for heat maps alone."""
    if not len(moments.present):
        return PatchFit.of(moments)
    detectors = Detectors(moments, torch.zeros(len(moments.sums)))
    return PatchFit.of(moments, detectors.directions(detectors.choose(SHRINKAGES)[0]))


def fit_patches(moments: Moments, unlabelled: Tensor, spread: CellSpread) -> PatchFit:
    """From the moments of `poolings_of`."""
    fit, errors = peak_detectors(moments, unlabelled, spread, SHRINKAGES)
    if errors is not None:
        plain = Detectors(moments.of_columns(slice(len(spread.mean))), unlabelled)
        gain = float((1 - errors / plain.choose(SHRINKAGES)[1].error.clamp_min(1e-6)).mean())
        low, high = GAINS
        fit.shares[moments.present] = MOST_SHARE * min(1, max(0, (gain - low) / (high - low)))
    return fit


def peak_detectors(
    moments: Moments, unlabelled: Tensor, spread: CellSpread, shrinkages: Sequence[float]
) -> tuple[PatchFit, Tensor | None]:
    """Without shares, and with the present classes' errors on the democratic pooling."""
    democratic = moments.of_columns(slice(len(spread.mean), None))
    if not len(moments.present) or not spread.images:
        return heat_directions(democratic), None
    detectors = Detectors(democratic, unlabelled)
    weight, bias, shrinkage, _ = detectors.fit(shrinkages)
    fit = PatchFit.of(democratic, weight)._replace(shrinkage=shrinkage)
    fit.bias[moments.present] = bias + weight @ detectors.centre - spread.usual_peaks(weight)
    return fit, detectors.held_out.error
