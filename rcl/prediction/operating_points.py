"""The threshold that meets a sensitivity or a specificity, and how sure one can be of that."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, binomtest
from torch import Tensor

CONFIDENCE = 0.95


class Target(NamedTuple):
    kind: str  # sensitivity or specificity
    rate: float
    confidence: float = CONFIDENCE  # the probability that the true rate is at least that

    @property
    def images_needed(self) -> int:
        """With fewer, even the most lenient threshold is not that sure."""
        return math.ceil(math.log(1 - self.confidence) / math.log(self.rate))

    def confidence_with(self, images: int) -> float:
        return min(self.confidence, 1 - self.rate**images)

    def misses_allowed(self, images: int) -> int:
        """The most for which the binomial bound on the true rate holds (Wilks, 1941)."""
        chances = binom.cdf(np.arange(images), images, 1 - self.rate)
        return max(0, int((chances <= 1 - self.confidence).sum()) - 1)

    def threshold(self, own: Tensor, probabilities: Tensor) -> float:
        """`own` are those of independent images of the kind that the target is about.

        It lies halfway between two probabilities, so that rounding moves no image across it.
        """
        is_sensitivity = self.kind == "sensitivity"
        edge = own.sort(descending=not is_sensitivity).values[self.misses_allowed(len(own))]
        if is_sensitivity:
            below = probabilities[probabilities < edge]
            halfway = (edge + (below.max() if len(below) else 0)) / 2
            return float(edge if len(below) and halfway <= below.max() else halfway)
        above = probabilities[probabilities > edge]
        halfway = (edge + (above.min() if len(above) else 1)) / 2
        return float(halfway.maximum(edge.nextafter(edge + 1)))


class Rate(NamedTuple):
    right: int
    images: int

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's."""
        low, high = binomtest(self.right, self.images).proportion_ci(CONFIDENCE)
        return float(low), float(high)

    def __str__(self) -> str:
        if not self.images:
            return "-"
        return "{:.3f} ({:.3f} to {:.3f})".format(self.right / self.images, *self.interval)
