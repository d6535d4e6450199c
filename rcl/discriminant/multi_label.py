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

    def fit(self, shrinkages: Sequence[float]) -> Fit:
        images, means, sizes, spectrum = self.images, self.means, self.sizes, self.spectrum
        shares = sizes.double() / (sizes + 1).clamp_min(images)
        trials = {each: held_out(means, shares, spectrum, each, images) for each in shrinkages}
        shrinkage = min(trials, key=lambda each: float(trials[each].error.mean()))
        _, positives, variance = trials[shrinkage]

        prevalences = sizes.double() / torch.maximum(self.labelled, sizes + 1)
        positives = positives.clamp_min(0)
        negatives = -positives * prevalences / (1 - prevalences)
        deviation = torch.maximum(variance + positives * negatives, 1e-3 * variance).sqrt()
        separations = (positives - negatives) / deviation
        slopes, offsets, thresholds = calibration(separations, prevalences)
        self.factors = (slopes / deviation).float()
        self.offsets = (offsets - slopes * negatives / deviation).float()
        weight = (self.factors[:, None] * means * spectrum.precisions(shrinkage)) @ spectrum.axes.T
        return Fit(weight, self.offsets - weight @ self.centre, shrinkage, thresholds.float())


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
