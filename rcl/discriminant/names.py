"""Blend what a class's images say with what its name says.

A name's direction gives a logit from the pooled feature, which comes last among the features. Its
share falls with the class's images. The data decides how fast, and whether a name counts at all.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.discriminant.moments import IMAGES_AT_A_TIME
from rcl.discriminant.multi_label import Detectors, linear_calibration
from rcl.discriminant.readout import Fit
from rcl.discriminant.sample import Sample, Solver
from rcl.discriminant.single_label import Discriminant, Folds

WORTHS = (8.0, 0.0, 0.5, 2.0, 32.0, 128.0)  # of a name, in images. The first is the usual one
# By how many logits a name must favour its own class's images, to count at all and to count fully.
LEADS = (1.0, 4.0)
NAME_SCALES = (0.25, 2.0)  # by which the text encoder's own temperature may change
CENTRING = 0.5  # the share of a name's mean logit that is taken for a bias of that name
UNTESTED_SEPARATION = 2.0  # of a multi-label name, in standard deviations


def name_shares(worth: float, sizes: Tensor, leads: Tensor) -> Tensor:
    low, high = LEADS
    trust = ((leads - low) / (high - low)).clamp(0, 1)
    return trust * worth**0.5 / (worth**0.5 + sizes.sqrt()).clamp_min(1e-9)


def widened(directions: Tensor, features: int) -> Tensor:
    return F.pad(directions, (features - directions.shape[1], 0))


class Blend(NamedTuple):
    """Each class's logit, as multiples of its images' logit and of its name's."""

    present: Tensor  # the classes that have images
    names: Fit
    image_factors: Tensor
    name_factors: Tensor
    thresholds: Tensor | None = None

    def of(self, images: Tensor, names: Tensor) -> Tensor:
        """Tables of [anything, classes], of which the first has the present classes alone."""
        blended = self.name_factors * names
        blended[:, self.present] += self.image_factors[self.present] * images
        return blended

    def fit(self, images: Fit) -> Fit:
        weight = self.of(images.weight.T, self.names.weight.T).T.contiguous()
        bias = self.of(images.bias[None], self.names.bias[None])[0]
        return Fit(weight, bias, images.shrinkage, self.thresholds)


class SingleLabelNames:
    def __init__(self, solver: Discriminant, fit: Fit, present: Tensor, directions: Tensor) -> None:
        self.solver, self.present, self.worth = solver, present, WORTHS[0]
        self.scale = self.name_scale = 1.0
        weight = widened(centred(directions), len(solver.centre))
        self.names = Fit(weight, -CENTRING * weight @ solver.centre, fit.shrinkage)
        self.turned = weight[present] @ solver.spectrum.axes
        # Against the other classes' means, which the centre has beside the class's own.
        self.contrast = len(present) / max(1, len(present) - 1)
        self.leads = self.contrast * (solver.means * self.turned).sum(1)
        if len(present) == 1:  # which has no other class to be held against
            self.leads = weight[present] @ solver.centre
        if solver.has_folds:
            self._choose()
        shares = torch.ones(len(directions))
        shares[present] = name_shares(self.worth, solver.sizes, self.leads)
        factors = self.scale * (1 - shares), self.scale * self.name_scale * shares
        self.blend = Blend(present, self.names, *factors)
        own = Fit(fit.weight - fit.weight.mean(0), fit.bias - fit.bias.mean(), fit.shrinkage)
        self.fit = self.blend.fit(own)

    def _choose(self) -> None:
        solver, classes = self.solver, self.solver.classes
        _, shrinkage, rule, scale = solver.choice
        images = scale * solver.held_out(solver.spectrum.precisions(shrinkage)).scores(rule)
        images -= images.mean(1, keepdim=True)
        shifts = solver.residuals @ self.turned.T
        at_centre = F.linear(solver.centre, *self.names[:2])[self.present]
        names = (solver.means @ self.turned.T)[classes] + shifts + at_centre
        folds, rows = Folds.of(classes, len(self.present)), torch.arange(len(classes))
        others = solver.sizes[classes] - 1
        leads = self.leads[classes] - shifts[rows, classes] / others

        # Both get the same lead for the right class, so that no share favours its class.
        trusted = folds.weights * name_shares(1, 0 * others, leads)
        if trusted.any():
            ratio = (trusted @ images[rows, classes]) / (trusted @ names[rows, classes])
            self.name_scale = float(ratio.nan_to_num(1).clamp(*NAME_SCALES))
        trials = {}
        for worth in WORTHS:
            shares = self._shares(worth, classes, others, leads)
            trials[worth] = folds.errors(images.lerp(self.name_scale * names, shares))
        usual = trials[WORTHS[0]][0]
        self.worth = min(trials, key=lambda worth: folds.excess(trials[worth][0], usual))
        self.scale = trials[self.worth][1]

    def _shares(self, worth: float, classes: Tensor, sizes: Tensor, leads: Tensor) -> Tensor:
        """For some held-out images, whose own classes have these sizes and leads without them."""
        shares = name_shares(worth, self.solver.sizes, self.leads).repeat(len(classes), 1)
        return shares.scatter_(1, classes[:, None], name_shares(worth, sizes, leads)[:, None])

    def held_out(self, logits: Tensor, sample: Sample) -> Tensor:
        """From the left-out logits of a sample of the present classes, to those of all classes."""
        names, classes = name_logits(self.names, sample), sample.labels.positive_cells()[1]
        own = names[torch.arange(len(classes)), self.present[classes]]
        means = (self.solver.means * self.turned).sum(1)
        means += F.linear(self.solver.centre, *self.names[:2])[self.present]
        _, places, counts = (sample.units * len(means) + classes).unique(
            return_inverse=True, return_counts=True
        )
        others = (self.solver.sizes[classes] - counts[places]).clamp_min(1)
        leads = self.leads[classes] - places.bincount(own - means[classes])[places] / others
        names *= self.name_scale
        for rows in torch.arange(len(classes)).split(IMAGES_AT_A_TIME):
            shares = self._shares(self.worth, classes[rows], others[rows], leads[rows])
            images = logits[rows] - logits[rows].nanmean(1, keepdim=True)
            cells = rows[:, None], self.present
            names[cells] = images.lerp(names[cells], shares)
        return names.mul_(self.scale)


class MultiLabelNames:
    """Both scores are standardised, and the worth is the one that separates the classes best."""

    def __init__(self, solver: Detectors, fit: Fit, present: Tensor, directions: Tensor) -> None:
        weight, variances = widened(directions, len(solver.centre)), solver.spectrum.variances
        turned = weight @ solver.spectrum.axes
        spreads = (turned.square() @ variances).sqrt().clamp_min(1e-6)
        leads = (solver.means * turned[present]).sum(1)
        deviations = solver.held_out.variance.sqrt().float()
        by_images = solver.held_out.positives.float() / deviations
        by_names = leads / spreads[present]
        regressions = solver.means * solver.spectrum.precisions(fit.shrinkage) * variances
        covariances = (regressions * turned[present]).sum(1)
        correlations = (covariances / (deviations * spreads[present])).clamp(0, 1)

        def moments(worth: float) -> tuple[Tensor, Tensor, Tensor]:
            shares = name_shares(worth, solver.sizes, leads)
            variance = 1 - 2 * shares * (1 - shares) * (1 - correlations)
            return shares, by_images.lerp(by_names, shares), variance

        self.worth = max(WORTHS, key=lambda w: float((moments(w)[1] / moments(w)[2].sqrt()).mean()))
        shares, positives, variance = torch.ones(3, len(directions))
        positives *= UNTESTED_SEPARATION
        shares[present], positives[present], variance[present] = moments(self.worth)
        prevalences = solver.prevalences.median().clamp_max(0.1).repeat(len(directions))
        prevalences[present] = solver.prevalences
        factors, bias, thresholds = linear_calibration(
            positives.double(), variance.double(), prevalences
        )
        image_factors = torch.zeros(len(directions))
        image_factors[present] = (factors * (1 - shares))[present] / (solver.factors * deviations)
        bias[present] -= image_factors[present] * solver.offsets
        weight = (factors * shares / spreads)[:, None] * weight
        names = Fit(weight, bias - weight @ solver.centre, fit.shrinkage)
        self.blend = Blend(present, names, image_factors, torch.ones(len(directions)), thresholds)
        self.fit = self.blend.fit(fit)

    def held_out(self, logits: Tensor, sample: Sample) -> Tensor:
        return self.blend.of(logits, name_logits(self.blend.names, sample))


def with_names(
    solver: Solver, fit: Fit, present: Tensor, directions: Tensor
) -> SingleLabelNames | MultiLabelNames:
    """Its `fit` has a row for each direction. That of a class whose name is not known is 0."""
    if isinstance(solver, Discriminant):
        return SingleLabelNames(solver, fit, present, directions)
    return MultiLabelNames(solver, fit, present, directions)


def names_alone(directions: Tensor, features: int) -> Fit:
    """For single labels, while no class has an image."""
    return Fit(widened(centred(directions), features), torch.zeros(len(directions)), 0.0)


def centred(directions: Tensor) -> Tensor:
    is_known = directions.any(1, keepdim=True)
    return (directions - directions.sum(0) / is_known.sum().clamp_min(1)) * is_known


def name_logits(names: Fit, sample: Sample) -> Tensor:
    parts = torch.arange(len(sample.units)).split(IMAGES_AT_A_TIME)
    return torch.cat([F.linear(sample.features[rows].float(), *names[:2]) for rows in parts])
