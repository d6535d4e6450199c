"""A class's threshold for a chosen sensitivity or specificity, and what it reaches."""

import math
from typing import NamedTuple

from scipy.stats import binomtest
from torch import Tensor

CONFIDENCE = 0.95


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


def threshold_for(kind: str, target: float, probabilities: Tensor, truth: Tensor) -> float:
    """New images reach at least the target on average, given enough images here.

    It lies halfway between two probabilities, so that rounding moves no image across it.
    """
    is_sensitivity = kind == "sensitivity"
    ranked = probabilities[truth == is_sensitivity].sort(descending=not is_sensitivity).values
    spared = max(1, math.floor((1 - target) * (len(ranked) + 1) + 1e-9))
    edge = ranked[min(spared, len(ranked)) - 1]
    if is_sensitivity:
        below = probabilities[probabilities < edge]
        halfway = (edge + (below.max() if len(below) else 0)) / 2
        return float(edge if len(below) and halfway <= below.max() else halfway)
    above = probabilities[probabilities > edge]
    halfway = (edge + (above.min() if len(above) else 1)) / 2
    return float(halfway.maximum(edge.nextafter(edge + 1)))


def images_needed(target: float) -> int:
    """With fewer, the interval falls below the target even if every image is right."""
    return math.ceil(math.log((1 - CONFIDENCE) / 2) / math.log(target))
