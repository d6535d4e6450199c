"""Each class's recall and specificity with their intervals, in which a unit counts once."""

import math
from collections.abc import Callable
from statistics import NormalDist, fmean
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.data.labels import PackedLabels
from rcl.discriminant.moments import IMAGES_AT_A_TIME
from rcl.metrics.operating_points import CONFIDENCE, Rate


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "{:.3f} ({:.3f} to {:.3f})".format(*self)


class Tally(NamedTuple):
    """A design effect takes a unit's images to be right or wrong together (Kish, 1965)."""

    counts: Tensor  # [classes, hits | positives | passes | negatives]
    design_effects: Tensor  # of each class's positives
    design_effect: float  # of all images
    images: int  # that are judged
    answers: Tensor  # how often each class is chosen
    answered: int  # all images

    @classmethod
    def empty(cls, classes: int) -> "Tally":
        counts = torch.zeros(classes, 4, dtype=torch.int64)
        return cls(counts, torch.ones(classes), 1.0, 0, counts[:, 0].clone(), 0)

    @classmethod
    def of(
        cls,
        labels: PackedLabels,
        units: Tensor,
        logits_of: Callable[[slice], Tensor],
        decide: Callable[[Tensor], tuple[Tensor, Tensor]],
        dependence: float = 1.0,
    ) -> "Tally":
        """`dependence` is a further design effect."""
        classes, images = len(labels.columns), 0
        tally = cls.empty(classes)
        if not len(units):
            return tally
        for start in range(0, len(units), IMAGES_AT_A_TIME):
            rows = slice(start, start + IMAGES_AT_A_TIME)
            logits, truth = logits_of(rows), labels[rows].positive
            chosen, known = decide(logits)[1], judged_cells(labels[rows], logits)
            cells = (truth & chosen, truth, ~truth & ~chosen, ~truth)
            tally.counts.add_(torch.stack([(each & known).count_nonzero(0) for each in cells], 1))
            tally.answers.add_(chosen.count_nonzero(0))
            images += int(known.any(1).sum())
        cells_rows, shown = labels.positive_cells()
        pairs, sizes = (units[cells_rows] * classes + shown).unique(return_counts=True)
        squares = (pairs % classes).bincount(sizes.square().float(), minlength=classes)
        effects = (squares / shown.bincount(minlength=classes).clamp_min(1)).clamp_min(1)
        overall = float(units.bincount().square().sum() / len(units))
        effects, overall = dependence * effects, dependence * overall
        return cls(tally.counts, effects, overall, images, tally.answers, len(units))

    def recalls(self) -> list[Rate]:
        pairs = zip(self.counts.tolist(), self.design_effects.tolist(), strict=True)
        return [Rate(hits, positives, effect) for (hits, positives, _, _), effect in pairs]

    def specificities(self) -> list[Rate]:
        return [
            Rate(passes, negatives, self.design_effect)
            for *_, passes, negatives in self.counts.tolist()
        ]

    def balanced_accuracy(self, *, multi_label: bool) -> Estimate | None:
        """The mean recall or, of a multi-label model, the mean of recall and specificity."""
        rates = [rate for rate in self.recalls() if rate.images]
        if multi_label:
            pairs = zip(self.recalls(), self.specificities(), strict=True)
            rates = [rate for pair in pairs if pair[0].images and pair[1].images for rate in pair]
        if not rates:
            return None
        variance = 0.0
        for rate in rates:  # with one more hit and one more miss, as Agresti and Caffo (2000) do
            images = rate.images / rate.design_effect
            share = (rate.share * images + 1) / (images + 2)
            variance += share * (1 - share) / images
        mean = fmean(rate.share for rate in rates)
        margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * math.sqrt(variance) / len(rates)
        return Estimate(mean, max(0, mean - margin), min(1, mean + margin))


def judged_cells(labels: PackedLabels, logits: Tensor) -> Tensor:
    """A single-label image has no answer to judge if no other unit shows its class."""
    has_answer = ~logits.isnan()
    if labels.multi_label:
        return labels.known & has_answer
    return has_answer & (labels.positive & has_answer).any(1, keepdim=True)
