"""How unlike the known images a new one is: a Mahalanobis distance, and its rank among theirs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.data.images.mapped import in_parts
from rcl.discriminant.answers import farther_counts, nearest_distances
from rcl.discriminant.moments import ClassSums
from rcl.discriminant.solver import Spectrum

MOST_AXES = 256  # beyond which all directions share one variance
MOST_FITTED = 4096  # images
FOLDS = 5
LEAST_VARIANCE = 1e-8


class Whitening(NamedTuple):
    """To the nearest class mean, under the covariance within classes (Lee et al., 2018)."""

    means: Tensor
    axes: Tensor
    shrinkages: Tensor  # of each axis, against the directions that have none

    @classmethod
    def of(cls, features: Tensor, classes: Tensor) -> "Whitening":
        present, classes = classes.unique(return_inverse=True)
        sums = ClassSums(features.shape[1], len(present), dtype=features.dtype)
        sums.add_positives(features, classes, torch.zeros_like(classes))
        means, _ = sums.class_means()
        residuals = (features - means[classes])[:: math.ceil(len(features) / MOST_FITTED)]
        variances, axes = Spectrum.of_rows(residuals / math.sqrt(len(residuals)))
        kept = min(MOST_AXES, len(variances) // 2)
        floor = (variances[kept:].sum() / (features.shape[1] - kept)).clamp_min(LEAST_VARIANCE)
        shrinkages = 1 - (floor / (variances[:kept] + floor)).sqrt()
        return cls(means, axes.T[:kept].clone(), shrinkages)

    def distances(self, features: Tensor) -> Tensor:
        parts = in_parts(features, MOST_FITTED)
        return torch.cat([nearest_distances(rows, *self) for rows in parts])


class Fold(NamedTuple):
    whitening: Whitening
    usual: Tensor  # the sorted distances of known images that this fit has not seen

    @classmethod
    def of(cls, fitted: Tensor, classes: Tensor, held_out: Tensor) -> "Fold":
        whitening = Whitening.of(fitted, classes)
        return cls(whitening, whitening.distances(held_out).sort().values)


class Novelty(NamedTuple):
    """A new image is ranked among each fold's images by that fold's own fit (Vovk, 2015).

    A fit on all images would find every new one nearer than the folds' fits found theirs.
    """

    folds: list[Fold]

    @classmethod
    def held_out(cls, fitted: Tensor, classes: Tensor, held_out: Tensor) -> "Novelty":
        return cls([Fold.of(fitted, classes, held_out)])

    @classmethod
    def cross_fitted(cls, features: Tensor, classes: Tensor, groups: Tensor) -> "Novelty":
        """Each image is measured by a fit without its group. That takes at least two groups."""
        numbers = groups.unique(return_inverse=True)[1] % FOLDS
        parts = (numbers == number for number in numbers.unique())
        return cls([Fold.of(features[~own], classes[~own], features[own]) for own in parts])

    @property
    def images(self) -> int:
        return sum(len(fold.usual) for fold in self.folds)

    def typicality(self, features: Tensor) -> Tensor:
        """The share of known images that lie at least as far out: a conformal p-value."""
        farther = farther_counts((f.usual, f.whitening.distances(features)) for f in self.folds)
        return (1 + farther).double() / (1 + self.images)

    def saved(self) -> list[dict[str, Tensor]]:
        return [{**fold.whitening._asdict(), "usual": fold.usual} for fold in self.folds]

    @classmethod
    def from_saved(cls, saved: list[dict[str, Tensor]]) -> "Novelty":
        return cls(
            [Fold(Whitening(*map(f.__getitem__, Whitening._fields)), f["usual"]) for f in saved]
        )


def rarest_classes(positive: Tensor) -> Tensor:
    """One class for each image, which is -1 where it shows none."""
    rarities = positive / positive.sum(0).clamp_min(1)
    return rarities.argmax(1).masked_fill(~positive.any(1), -1)
