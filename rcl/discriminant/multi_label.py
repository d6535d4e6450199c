"""For each class, the mean of its positives against the mean and covariance of all images.

That is the direction of a ridge regression on the label. It needs no negative, so labels that are
hidden cost it little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.discriminant.moments import Moments
from rcl.discriminant.readout import Fit
from rcl.discriminant.solver import Spectrum

# Logits per standard deviation. Real scores have heavier tails than Gaussians, whose slope would
# grow with the separation. The least keeps a ranking where no separation is expected.
SLOPES = (0.1, 1.2)
QUANTILES = 200  # that stand for each of the two Gaussians
BISECTIONS = 50


class HeldOut(NamedTuple):
    """Each class's regression on images that it has not seen, by generalised cross-validation."""

    error: Tensor  # squared, as a share of the label's variance
    positives: Tensor  # their mean score
    variance: Tensor  # of all images' scores, whose mean is 0


def held_out(
    means: Tensor, shares: Tensor, spectrum: Spectrum, shrinkage: float, images: float
) -> HeldOut:
    precisions, variances = spectrum.precisions(shrinkage).double(), spectrum.variances.double()
    squares, odds = means.double().square(), shares / (1 - shares)
    fitted, spread = squares @ precisions, squares @ (precisions.square() * variances)
    leverage = ((1 + precisions @ variances) / images).clamp_max(1 - 1e-3)
    error = (1 - odds * (2 * fitted - spread)) / (1 - leverage) ** 2
    positives = (fitted - leverage / odds) / (1 - leverage)
    variance = (spread - 2 * leverage * fitted + leverage**2 / odds) / (1 - leverage) ** 2
    return HeldOut(error, positives, variance.clamp_min(1e-9))


class Detectors:
    """Works in the eigenbasis of the covariance of all images, about their mean."""

    def __init__(self, moments: Moments, unlabelled: Tensor) -> None:
        """`unlabelled` counts each class's images that should have had its label, and had none."""
        means, self.sizes = moments.class_means()
        self.images, self.centre = moments.images, moments.mean
        self.spectrum = Spectrum.of(moments.scatter / self.images)
        self.means = (means - self.centre) @ self.spectrum.axes
        self.labelled = self.images - unlabelled[moments.present]

    def choose(self, shrinkages: Sequence[float]) -> tuple[float, HeldOut]:
        shares = self.sizes.double() / (self.sizes + 1).clamp_min(self.images)
        trials = {
            s: held_out(self.means, shares, self.spectrum, s, self.images) for s in shrinkages
        }
        return min(trials.items(), key=lambda trial: float(trial[1].error.mean()))

    def directions(self, shrinkage: float) -> Tensor:
        return (self.means * self.spectrum.precisions(shrinkage)) @ self.spectrum.axes.T

    @property
    def prevalences(self) -> Tensor:
        return self.sizes.double() / torch.maximum(self.labelled, self.sizes + 1)

    def fit(self, shrinkages: Sequence[float]) -> Fit:
        shrinkage, self.held_out = self.choose(shrinkages)
        self.factors, self.offsets, thresholds = linear_calibration(
            self.held_out.positives, self.held_out.variance, self.prevalences
        )
        weight = self.factors[:, None] * self.directions(shrinkage)
        return Fit(weight, self.offsets - weight @ self.centre, shrinkage, thresholds)


def linear_calibration(
    positives: Tensor, variance: Tensor, prevalences: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Factors, offsets and thresholds for scores of mean 0, from their mean on the positives."""
    positives = positives.clamp_min(0)
    negatives = -positives * prevalences / (1 - prevalences)
    deviation = torch.maximum(variance + positives * negatives, 1e-3 * variance).sqrt()
    slopes, offsets, thresholds = calibration((positives - negatives) / deviation, prevalences)
    offsets = offsets - slopes * negatives / deviation
    return (slopes / deviation).float(), offsets.float(), thresholds.float()


def calibration(separations: Tensor, prevalences: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For scores in standard deviations above the negatives: slopes, offsets and thresholds.

    The offset makes the mean probability the prevalence.
    """
    normal = torch.special.ndtri((torch.arange(QUANTILES).double() + 0.5) / QUANTILES)[:, None]
    slopes = separations.clamp(*SLOPES)
    logits = slopes * torch.cat([normal.expand(-1, len(slopes)), normal + separations])
    weights = (
        torch.stack([1 - prevalences, prevalences]).repeat_interleave(QUANTILES, 0) / QUANTILES
    )

    low, high = prevalences.logit() - logits.amax(0), prevalences.logit() - logits.amin(0)
    for _ in range(BISECTIONS):
        offsets = (low + high) / 2
        is_high = (weights * (logits + offsets).sigmoid()).sum(0) > prevalences
        low, high = torch.where(is_high, low, offsets), torch.where(is_high, offsets, high)

    return slopes, offsets, best_thresholds((logits + offsets).sigmoid(), weights, prevalences)


def best_thresholds(probabilities: Tensor, weights: Tensor, positives: Tensor) -> Tensor:
    """For each column, half of the best expected F1 (Lipton et al., 2014)."""
    probabilities, order = probabilities.sort(dim=0, descending=True)
    weights = weights.gather(0, order)
    f1 = 2 * (weights * probabilities).cumsum(0) / (weights.cumsum(0) + positives)
    return f1.amax(0) / 2
