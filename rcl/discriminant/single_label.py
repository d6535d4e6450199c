"""A discriminant in which every class weighs the same, tuned by leaving out its own folds."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.discriminant.moments import Moments
from rcl.discriminant.readout import Fit
from rcl.discriminant.solver import Spectrum
from rcl.discriminant.temperature import likeliest_scale

MOST_FOLDS, MOST_HELD_OUT = 32, 4096  # for each class, and for all together
SCALES = (0.1, 1000.0)  # the range of 1 / temperature, for scores that lead by about 1
UNTESTED_SCALE, UNTESTED_SHRINKAGE = 4.0, 1.0  # while no class has two folds
LEAST_SIGNAL = 0.1  # the share of a mean's squared length that is never put down to noise

# From the means' squared lengths and their noise, to each class's factor and offset.
Rule = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def by_distance(lengths: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest mean. That of a small class lies too far out, by its own noise."""
    unit = lengths.mean().clamp_min(1e-12)
    return torch.ones_like(lengths) / unit, (noise - lengths) / (2 * unit)


def by_angle(lengths: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the closest direction, which also suits an image that shows its class faintly."""
    signal = torch.maximum(lengths - noise, LEAST_SIGNAL * lengths)
    return (signal * lengths.mean()).clamp_min(1e-24).rsqrt(), torch.zeros_like(lengths)


class Choice(NamedTuple):
    error: float
    shrinkage: float
    rule: Rule
    scale: float


class Discriminant:
    """Works in the eigenbasis of the covariance within classes, about the mean of their means."""

    def __init__(self, moments: Moments) -> None:
        means, self.sizes = moments.class_means()
        self.freedom = max(1, moments.images - len(means))
        within = moments.within_scatter()
        self.spectrum = Spectrum.of(within * (moments.images > len(means)) / self.freedom)
        self.centre = means.mean(0)
        self.means = (means - self.centre) @ self.spectrum.axes
        residuals, self.classes = fold_residuals(moments)
        self.residuals = residuals @ self.spectrum.axes

    def fit(self, shrinkages: Sequence[float], only: Rule | None = None) -> Fit:
        rules = [only] if only else [by_distance, by_angle]
        self.choice = self.choose(shrinkages, rules)
        _, shrinkage, rule, scale = self.choice
        precisions = self.spectrum.precisions(shrinkage)
        lengths = self.means.square() @ precisions
        factors, offsets = rule(lengths, self.noise(precisions) / self.sizes)
        weight = (scale * factors[:, None] * self.means * precisions) @ self.spectrum.axes.T
        return Fit(weight, scale * offsets - weight @ self.centre, shrinkage)

    def choose(self, shrinkages: Sequence[float], rules: Sequence[Rule]) -> Choice:
        """By the Brier score, which follows accuracy more closely than the log loss does."""
        if not len(self.classes) or len(self.means) == 1:
            usual = min(shrinkages, key=lambda shrinkage: abs(shrinkage - UNTESTED_SHRINKAGE))
            return Choice(math.nan, usual, by_distance, UNTESTED_SCALE)
        weights = F.normalize(1 / self.classes.bincount()[self.classes], p=1, dim=0)
        truth = F.one_hot(self.classes, len(self.means)).float()
        # Platt's targets, or folds that are all right would ask for certainty.
        doubt = 1 / (len(self.classes) + 2)
        truth = truth * (1 - doubt) + (1 - truth) * doubt / (len(self.means) - 1)
        choices = []
        for shrinkage in shrinkages:
            products, lengths, noise = self.held_out(self.spectrum.precisions(shrinkage))
            for rule in rules:
                factors, offsets = rule(lengths, noise)
                scores = products * factors + offsets
                scale = likeliest_scale(scores, truth, weights, SCALES)
                errors = ((scale * scores).softmax(1) - truth).square().sum(1)
                choices.append(Choice(float(errors @ weights), shrinkage, rule, scale))
        # Where several are all but perfect, rounding must not decide among them.
        best = min(choice.error for choice in choices)
        return next(choice for choice in choices if choice.error <= best + 1e-4)

    def noise(self, precisions: Tensor) -> Tensor:
        """The squared distance of a new image from its class's true mean."""
        fitted = precisions @ self.spectrum.variances
        return fitted / (1 - fitted / self.freedom).clamp_min(1e-3)

    def held_out(self, precisions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each fold's products with the means, their squared lengths, and their noise.

        All are as if that fold's image had never been seen: it leaves its class's mean and the
        centre, and by the Sherman-Morrison formula the covariance.
        """
        own = F.one_hot(self.classes, len(self.means)).float()
        others = (self.sizes[self.classes] - 1)[:, None]
        # In multiples of the residual: how far each mean moves, and how far out the image lies.
        moves = (1 / len(self.means) - own) / others
        reach = 1 + 1 / (len(self.means) * others)

        among_means = (self.means * precisions) @ self.means.T
        with_means = self.residuals @ (self.means * precisions).T
        with_itself = (self.residuals.square() @ precisions)[:, None]
        with_image = with_means.gather(1, self.classes[:, None]) + reach * with_itself
        with_moved = with_means + moves * with_itself
        gain = 1 / (self.freedom * others / (others + 1) - with_itself).clamp_min(1e-3)

        products = among_means[self.classes] + reach * with_means + moves * with_image
        lengths = among_means.diagonal() + moves * (with_means + with_moved)
        return (
            products + gain * with_image * with_moved,
            lengths + gain * with_moved.square(),
            self.noise(precisions) / (self.sizes - own).clamp_min(1),
        )


def folds_for(classes: int) -> int:
    """A power of two, so that folds can be joined when a continued run brings more classes."""
    folds = MOST_FOLDS
    while folds > 2 and folds * classes > MOST_HELD_OUT:
        folds //= 2
    return folds


def fold_residuals(moments: Moments) -> tuple[Tensor, Tensor]:
    """Each fold's mean less its class's, scaled to vary as one image does, and that class."""
    means, sizes = moments.class_means()
    counts = moments.counts[moments.present]
    usable = ((counts > 0) & (counts < sizes[:, None])).nonzero()
    classes, folds = usable[:: max(1, math.ceil(len(usable) / MOST_HELD_OUT))].T
    count, size = counts[classes, folds, None], sizes[classes, None]
    deviations = moments.sums[moments.present[classes], folds] / count - means[classes]
    return deviations * (count * (size - 1) / (size - count)).sqrt(), classes
