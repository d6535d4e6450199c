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


def fit_detectors(moments: Moments, unlabelled: Tensor, shrinkages: Sequence[float]) -> Fit:
    """`unlabelled` counts each class's images that should have had its label, and had none."""
    images, (means, sizes) = moments.images, moments.class_means()
    spectrum = Spectrum.of(moments.scatter / images)
    means = (means - moments.mean) @ spectrum.axes
    shares = sizes.double() / (sizes + 1).clamp_min(images)
    trials = {each: held_out(means, shares, spectrum, each, images) for each in shrinkages}
    shrinkage = min(trials, key=lambda each: float(trials[each].error.mean()))
    _, positives, variance = trials[shrinkage]

    prevalences = sizes.double() / torch.maximum(images - unlabelled[moments.present], sizes + 1)
    positives = positives.clamp_min(0)
    negatives = -positives * prevalences / (1 - prevalences)
    deviation = torch.maximum(variance + positives * negatives, 1e-3 * variance).sqrt()
    separations = (positives - negatives) / deviation
    slopes, offsets, thresholds = calibration(separations, prevalences)
    factors = (slopes / deviation).float()[:, None]
    weight = (factors * means * spectrum.precisions(shrinkage)) @ spectrum.axes.T
    bias = (offsets - slopes * negatives / deviation).float() - weight @ moments.mean
    return Fit(weight, bias, shrinkage, thresholds.float())


def calibration(separations: Tensor, prevalences: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For scores in standard deviations above the negatives: slopes, offsets and thresholds.

    The offset makes the mean probability the prevalence, and the threshold has the best expected
    F1, which is half of that F1 (Lipton et al., 2014).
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

    probabilities, order = (logits + offsets).sigmoid().sort(dim=0, descending=True)
    weights = weights.gather(0, order)
    f1 = 2 * (weights * probabilities).cumsum(0) / (weights.cumsum(0) + prevalences)
    return slopes, offsets, f1.amax(0) / 2
