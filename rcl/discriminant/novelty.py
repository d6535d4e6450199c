"""How unlike the known images a new one is: a Mahalanobis distance, and its rank among theirs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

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
        def whitened(rows: Tensor) -> Tensor:
            rows = rows - self.means.mean(0)
            return rows - (rows @ self.axes.T * self.shrinkages) @ self.axes

        means = whitened(self.means)
        return torch.cat([torch.cdist(whitened(x), means).amin(1) for x in features.split(4096)])


class Novelty(NamedTuple):
    whitening: Whitening
    usual: Tensor  # the sorted distances of known images that the fit has not seen

    @classmethod
    def held_out(cls, fitted: Tensor, classes: Tensor, held_out: Tensor) -> "Novelty":
        whitening = Whitening.of(fitted, classes)
        return cls(whitening, whitening.distances(held_out).sort().values)

    @classmethod
    def cross_fitted(cls, features: Tensor, classes: Tensor, groups: Tensor) -> "Novelty":
        """Each image is measured by a fit without its group. That takes at least two groups."""
        folds = groups.unique(return_inverse=True)[1] % FOLDS
        usual = [
            Whitening.of(features[folds != fold], classes[folds != fold]).distances(
                features[folds == fold]
            )
            for fold in folds.unique()
        ]
        return cls(Whitening.of(features, classes), torch.cat(usual).sort().values)

    def typicality(self, features: Tensor) -> Tensor:
        """The share of known images that lie at least as far out: a conformal p-value."""
        nearer = torch.searchsorted(self.usual, self.whitening.distances(features))
        return (1 + len(self.usual) - nearer).double() / (1 + len(self.usual))

    def saved(self) -> dict[str, Tensor]:
        return {**self.whitening._asdict(), "usual": self.usual}

    @classmethod
    def from_saved(cls, saved: dict[str, Tensor]) -> "Novelty":
        return cls(Whitening(*(saved[name] for name in Whitening._fields)), saved["usual"])


def rarest_classes(positive: Tensor) -> Tensor:
    """One class for each image, which is -1 where it shows none."""
    rarities = positive / positive.sum(0).clamp_min(1)
    return rarities.argmax(1).masked_fill(~positive.any(1), -1)
