"""From a version's contents to its classifier. All that is measured leaves the image's unit out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.classifier.contents import Contents, StoredRows
from rcl.classifier.ledger import FEATURES, GRIDS, Ledger, Version
from rcl.classifier.naming import name_directions
from rcl.classifier.patch_fitting import patch_fitting
from rcl.classifier.scores import Tally
from rcl.discriminant.left_out import left_out
from rcl.discriminant.moments import IMAGES_AT_A_TIME
from rcl.discriminant.multi_label import best_thresholds
from rcl.discriminant.names import names_alone, with_names
from rcl.discriminant.novelty import Novelty
from rcl.discriminant.patches import GRIDS_AT_A_TIME, PatchFit, cells_of
from rcl.discriminant.readout import Fit
from rcl.discriminant.sample import Sample, ranks_in_class, solver_of
from rcl.discriminant.temperature import likeliest_scale, platt_scaling
from rcl.metrics.operating_points import Target
from rcl.models.calibration import chosen_classes
from rcl.record.migrations import migrate_fit

SCALES = (0.05, 20.0)  # by which held-out images may change the discriminant's temperature
MOST_SCALING_CELLS, LEAST_SCALING_IMAGES = 2**20, 2048
LEAST_FOR_PLATT = 5  # positives, and negatives. With fewer, the closed form's own calibration stays
# Each left-out image is judged by a fit to the others, so their errors are not independent. On real
# long tails, the estimate's variance was up to twice the binomial one.
DEPENDENCE = 2.0


@dataclass
class Fitted:
    """What a version stores, so that it answers the same under a later release."""

    class_names: list[str]
    multi_label: bool
    weight: Tensor
    bias: Tensor
    thresholds: Tensor
    has_threshold: Tensor
    sizes: list[int]  # of the classes, with the sites' images
    held_out: Tally
    tested: Tally
    remarks: list[str]
    directions: Tensor  # these two as a `PatchHead` has them
    patch_scales: Tensor

    def logits(self, features: Tensor, grids: Tensor | None = None) -> Tensor:
        """It needs the `grids` if it has a patch scale."""
        logits = F.linear(features.float(), self.weight, self.bias)
        if grids is None or not self.patch_scales.any():
            return logits
        return logits + self.patch_scales * F.linear(cells_of(grids), self.directions).amax(1)

    def stored_logits(self, ledger: Ledger, embedder: int, ids: list[int]) -> Tensor:
        """Of the ledger's embeddings with these ids."""
        features = StoredRows(ledger, FEATURES, ids, self.weight.shape[1])
        grids = StoredRows(ledger, GRIDS, ids, *ledger.embedders()[embedder]["grid"])
        return torch.cat(
            [
                self.logits(features[rows], grids[rows] if self.patch_scales.any() else None)
                for rows in torch.arange(len(ids)).split(GRIDS_AT_A_TIME)
            ]
        )

    def decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities, and which classes are chosen. A class with NaN is ruled out."""
        logits = logits.nan_to_num(-torch.inf)
        scores = logits.sigmoid() if self.multi_label else logits.softmax(1)
        return scores, chosen_classes(scores, self.thresholds, self.has_threshold)

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"held_out": [*self.held_out], "tested": [*self.tested]}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Fitted":
        tallies: dict[str, Any] = {name: Tally(*saved[name]) for name in ("held_out", "tested")}
        return cls(**migrate_fit(saved) | tallies)


class Fitting(NamedTuple):
    fitted: Fitted
    novelty: Novelty
    logits: Tensor  # of the training images, each without its unit
    shifts: Tensor  # the part of those that is due to the shares in use


def fit_contents(contents: Contents) -> Fitting:
    """It must have a class."""
    sample, names, version = contents.trained, contents.roster.class_names, contents.roster.version
    fit, logits, novelty, patches = uncalibrated(contents)
    patches = patches.completed(fit.weight[:, slice(*contents.embedder["patch_columns"])])
    sizes = sample.labels.positive_cells()[1].bincount(minlength=len(names))
    sizes += sample.foreign.counts.sum(1).long() if sample.foreign else 0
    if fit.thresholds is None:
        scales, offsets = torch.full_like(fit.bias, temperature_scale(logits, sample)), 0 * fit.bias
        thresholds, shifts = torch.full_like(fit.bias, 0.5), class_shifts(version, names, sizes)
    else:
        scales, offsets, thresholds = platt_scalings(logits, sample, fit.thresholds)
        shifts = prevalence_shifts(version, names, sample)
        thresholds = (thresholds.logit() + shifts).sigmoid()
    logits.mul_(scales).add_(offsets + shifts)
    multi_label, nothing = sample.labels.multi_label, Tally.empty(len(names))
    fitted = Fitted(
        names,
        multi_label,
        scales[:, None] * fit.weight,
        scales * fit.bias + offsets + shifts,
        thresholds,
        torch.full([len(names)], multi_label),
        sizes.tolist(),
        nothing,
        nothing,
        [],
        patches.directions,
        scales * patches.shares,
    )
    meet_targets(fitted, logits, sample, version)
    fitted.held_out = Tally.of(
        sample.labels, sample.units, lambda rows: logits[rows], fitted.decide, DEPENDENCE
    )
    roster, tested = contents.roster, contents.roster.ids(contents.roster.tested)
    fitted.tested = Tally.of(
        *roster.labels_and_units(roster.tested),
        lambda rows: fitted.stored_logits(contents.ledger, version.embedder, tested[rows]),
        fitted.decide,
    )
    return Fitting(fitted, novelty, logits, shifts)


def uncalibrated(contents: Contents) -> tuple[Fit, Tensor, Novelty, PatchFit]:
    """With the held-out logits, in which the names and the patches have their shares too."""
    sample, directions = contents.trained, name_directions(contents)
    moments, labelled = sample.moments()
    (patches, peaks), present = patch_fitting(contents, moments), moments.present
    solver = solver_of(moments, moments.images - labelled, multi_label=sample.labels.multi_label)
    del moments
    if not solver:
        assert directions is not None
        logits = torch.zeros(0, len(directions))
        return names_alone(directions, sample.features.shape[1]), logits, Novelty([]), patches
    sample = sample.of_classes(present)
    fit, logits, novelty = left_out(sample, solver)
    if directions is not None:
        named = with_names(solver, fit, present, directions)
        fit, logits = named.fit, named.held_out(logits, sample)
    if peaks is not None:
        fit = Fit(*patches.joined(fit.weight, fit.bias), *fit[2:])
        logits = logits.lerp(peaks.where(~peaks.isnan(), logits), patches.shares)
    return fit, logits, novelty, patches


def temperature_scale(logits: Tensor, sample: Sample) -> float:
    """Under which the labels are likeliest, with every class weighing the same."""
    rows, classes = sample.labels.positive_cells()
    is_judged, count = ~logits[rows, classes].isnan(), logits.shape[1]
    rows, classes = rows[is_judged], classes[is_judged]
    if count < 2 or not len(rows):
        return 1.0
    turns = ranks_in_class(rows, classes, count)[0].argsort(stable=True)
    some = turns[: max(LEAST_SCALING_IMAGES, MOST_SCALING_CELLS // count)]
    scores, classes = logits[rows[some]], classes[some]
    scores = scores.where(~scores.isnan(), scores.nan_to_num(torch.inf).amin(1, keepdim=True))
    doubt = 1 / (len(classes) + 2)  # or images that are all right would ask for certainty
    targets = F.one_hot(classes, count) * (1 - doubt) + doubt / count
    return likeliest_scale(scores, targets, 1 / classes.bincount()[classes], SCALES)


def judged(logits: Tensor, sample: Sample, index: int) -> tuple[Tensor, Tensor]:
    """One class's truth, and where that is known and has a held-out answer."""
    labels = sample.labels.of_classes(torch.tensor([index]))
    return labels.positive[:, 0], labels.known[:, 0] & ~logits[:, index].isnan()


def platt_scalings(
    logits: Tensor, sample: Sample, thresholds: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's scale and offset, and the threshold with the best expected F1."""
    scales, offsets = torch.ones_like(thresholds), torch.zeros_like(thresholds)
    thresholds = thresholds.clone()
    for index in range(len(scales)):
        truth, known = judged(logits, sample, index)
        own, truth = logits[known, index], truth[known]
        if min(int(truth.sum()), int((~truth).sum())) >= LEAST_FOR_PLATT:
            scales[index], offsets[index] = platt_scaling(own, truth)
            chances = (scales[index] * own + offsets[index]).sigmoid()
            thresholds[index] = best_thresholds(chances, torch.ones_like(chances), chances.sum())
    return scales, offsets, thresholds


def class_shifts(version: Version, names: list[str], sizes: Tensor) -> Tensor:
    """By Bayes' rule, from equal classes. Those without a share divide the rest equally."""
    if version.shares == "labelled":
        return (sizes.clamp_min(1) / sizes.float().mean().clamp_min(1)).log()
    given = version.shares if isinstance(version.shares, dict) else {}
    given = {name: given[name] for name in names if name in given}
    rest = max(1 - sum(given.values()), 0.01) / max(1, len(names) - len(given))
    return torch.tensor([math.log(given.get(name, rest) / rest) for name in names])


def prevalence_shifts(version: Version, names: list[str], sample: Sample) -> Tensor:
    shifts, given = torch.zeros(len(names)), version.shares
    if given == "equal":
        given = dict.fromkeys(names, 0.5)
    for index, name in enumerate(names):
        if isinstance(given, dict) and name in given:
            labels = sample.labels.of_classes(torch.tensor([index]))
            positives, known = labels.positive.sum(), labels.known.sum()
            if sample.foreign:
                positives = positives + sample.foreign.counts[index].sum()
                known = known + sample.foreign.labelled[index]
            prevalence = positives.clamp_min(1) / known.maximum(positives + 1).clamp_min(2)
            shifts[index] = torch.tensor(given[name]).logit() - prevalence.logit()
    return shifts


def meet_targets(fitted: Fitted, logits: Tensor, sample: Sample, version: Version) -> None:
    outcomes: dict[Target, list[str]] = {}
    if version.targets and not fitted.multi_label:
        parts = logits.split(IMAGES_AT_A_TIME)
        totals = torch.cat([part.nan_to_num(-torch.inf).logsumexp(1) for part in parts])
    for index, name in enumerate(fitted.class_names):
        if not (stored := version.targets.get(name) or version.targets.get("")):
            continue
        target, (truth, known) = Target(*stored), judged(logits, sample, index)
        rows, own = target.independent_rows(truth, known, sample.units), logits[:, index]
        if len(rows):
            chances = own.sigmoid() if fitted.multi_label else (own - totals).exp()
            fitted.thresholds[index] = target.threshold(chances[rows], chances[known])
            fitted.has_threshold[index] = True
        outcomes.setdefault(target, []).append(target.outcome(name, len(rows)))
    fitted.remarks = [target.remark(names) for target, names in outcomes.items()]
