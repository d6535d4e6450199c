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
USUAL_SHRINKAGE = 3.0  # another must be better by a standard error, as few folds err much
# The share of a mean's squared length that is never put down to noise.
LEAST_SIGNAL, LEAST_CAUTIOUS_SIGNAL = 0.1, 0.2

# From the means' squared lengths, their noise and their classes' sizes, to factors and offsets.
Rule = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def caution(sizes: Tensor) -> Tensor:
    """How much of a mean's noise is corrected: half for one image, and nearly all for many.

    The correction also raises a class's scores on other classes' images, as noisy as they are.
    """
    return sizes / (sizes + 1)


def by_distance(lengths: Tensor, noise: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest mean. That of a small class lies too far out, by its own noise."""
    unit = lengths.mean().clamp_min(1e-12)
    return torch.ones_like(lengths) / unit, (caution(sizes) * noise - lengths) / (2 * unit)


def by_angle(lengths: Tensor, noise: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the closest direction, which also suits an image that shows its class faintly."""
    shares = (1 - noise / lengths.clamp_min(1e-24)).clamp_min(LEAST_CAUTIOUS_SIGNAL)
    return unit_signal(lengths * shares ** caution(sizes), lengths)


def by_corrected_angle(lengths: Tensor, noise: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Without caution, for a network that has trained on the images and so hides their noise."""
    return unit_signal(torch.maximum(lengths - noise, LEAST_SIGNAL * lengths), lengths)


def unit_signal(signal: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    return (signal * lengths.mean()).clamp_min(1e-24).rsqrt(), torch.zeros_like(lengths)


class Choice(NamedTuple):
    errors: Tensor  # of each fold
    shrinkage: float
    rule: Rule
    scale: float


class HeldOut(NamedTuple):
    """Tables of [folds, classes]: the products with the means, and what a rule takes."""

    products: Tensor
    lengths: Tensor
    noise: Tensor
    sizes: Tensor

    def scores(self, rule: Rule) -> Tensor:
        factors, offsets = rule(self.lengths, self.noise, self.sizes)
        return self.products * factors + offsets


class Folds(NamedTuple):
    """The right answers for the folds, among which every class weighs the same."""

    truth: Tensor
    weights: Tensor

    @classmethod
    def of(cls, classes: Tensor, count: int) -> "Folds":
        truth = F.one_hot(classes, count).float()
        # Platt's targets, or folds that are all right would ask for certainty.
        doubt = 1 / (len(classes) + 2)
        truth = truth * (1 - doubt) + (1 - truth) * doubt / (count - 1)
        return cls(truth, F.normalize(1 / classes.bincount()[classes], p=1, dim=0))

    def errors(self, scores: Tensor) -> tuple[Tensor, float]:
        """Each fold's Brier score under the likeliest scale, and that scale."""
        scale = likeliest_scale(scores, self.truth, self.weights, SCALES)
        return ((scale * scores).softmax(1) - self.truth).square().sum(1), scale

    def excess(self, errors: Tensor, others: Tensor) -> float:
        """By how much they exceed the others, plus the standard error of that."""
        mean = (errors - others) @ self.weights
        return float(mean + ((errors - others - mean) * self.weights).norm())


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
        self.choice = self.choose(shrinkages, only)
        _, shrinkage, rule, scale = self.choice
        precisions = self.spectrum.precisions(shrinkage)
        lengths = self.means.square() @ precisions
        factors, offsets = rule(lengths, self.noise(precisions) / self.sizes, self.sizes)
        weight = (scale * factors[:, None] * self.means * precisions) @ self.spectrum.axes.T
        return Fit(weight, scale * offsets - weight @ self.centre, shrinkage)

    def choose(self, shrinkages: Sequence[float], only: Rule | None) -> Choice:
        """By the Brier score, which follows accuracy more closely than the log loss does."""
        if not self.has_folds:
            untested = nearest(shrinkages, UNTESTED_SHRINKAGE)
            return Choice(torch.zeros(0), untested, by_distance, UNTESTED_SCALE)
        folds, choices = Folds.of(self.classes, len(self.means)), []
        for shrinkage in shrinkages:
            held_out = self.held_out(self.spectrum.precisions(shrinkage))
            for rule in [only] if only else [by_distance, by_angle]:
                errors, scale = folds.errors(held_out.scores(rule))
                choices.append(Choice(errors, shrinkage, rule, scale))
        costs = [float(choice.errors @ folds.weights) for choice in choices]
        if not only:
            usual = (nearest(shrinkages, USUAL_SHRINKAGE), by_angle)
            choices.sort(key=lambda choice: (choice.shrinkage, choice.rule) != usual)
            costs = [folds.excess(choice.errors, choices[0].errors) for choice in choices]
        # Where several are all but perfect, rounding must not decide among them.
        return next(c for c, cost in zip(choices, costs, strict=True) if cost <= min(costs) + 1e-4)

    @property
    def has_folds(self) -> bool:
        return len(self.classes) > 0 and len(self.means) > 1

    def noise(self, precisions: Tensor) -> Tensor:
        """The squared distance of a new image from its class's true mean."""
        fitted = precisions @ self.spectrum.variances
        return fitted / (1 - fitted / self.freedom).clamp_min(1e-3)

    def held_out(self, precisions: Tensor) -> HeldOut:
        """As if each fold's image had never been seen.

        It leaves its class's mean and the centre, and by the Sherman-Morrison formula the
        covariance.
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
        sizes = (self.sizes - own).clamp_min(1)
        return HeldOut(
            products + gain * with_image * with_moved,
            lengths + gain * with_moved.square(),
            self.noise(precisions) / sizes,
            sizes,
        )


def nearest(shrinkages: Sequence[float], wanted: float) -> float:
    return min(shrinkages, key=lambda shrinkage: abs(shrinkage - wanted))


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
