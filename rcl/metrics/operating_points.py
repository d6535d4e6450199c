"""The threshold that meets a sensitivity or a specificity, and how sure one can be of that."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv
from torch import Tensor

from rcl.base.wording import some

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
        chances = bdtr(np.arange(images), images, 1 - self.rate)
        return max(0, int((chances <= 1 - self.confidence).sum()) - 1)

    def independent_rows(self, truth: Tensor, known: Tensor, groups: Tensor) -> Tensor:
        """Of the images that it is about, one per group, as a patient's images fail together."""
        rows = (known & (truth == (self.kind == "sensitivity"))).nonzero().flatten()
        return rows[np.unique(groups[rows].numpy(), return_index=True)[1]]

    def outcome(self, name: str, images: int) -> str:
        if not images:
            return f"{name} (not set)"
        is_enough = images >= self.images_needed
        return name if is_enough else f"{name} (only {self.confidence_with(images):.0%})"

    def remark(self, outcomes: list[str]) -> str:
        images = "positives" if self.kind == "sensitivity" else "negatives"
        return (
            f"A {self.kind} of at least {self.rate:g}, with {100 * self.confidence:g}% confidence, "
            f"which takes {self.images_needed} {images} of different groups: {some(outcomes)}."
        )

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
    design_effect: float = 1.0  # how many of them count as one independent image

    @property
    def share(self) -> float:
        return self.right / self.images if self.images else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's."""
        right, wrong = (n / self.design_effect for n in (self.right, self.images - self.right))
        tail = (1 - CONFIDENCE) / 2
        low = betaincinv(right, wrong + 1, tail) if right else 0
        high = betaincinv(right + 1, wrong, 1 - tail) if wrong else 1
        return float(low), float(high)

    def __str__(self) -> str:
        if not self.images:
            return "-"
        return "{:.3f} ({:.3f} to {:.3f})".format(self.share, *self.interval)
