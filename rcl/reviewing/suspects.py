"""Training labels that a discriminant doubts, when it is fitted without the image."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.labels import Labels
from rcl.discriminant.moments import Moments
from rcl.discriminant.multi_label import fit_detectors
from rcl.discriminant.novelty import rarest_classes
from rcl.discriminant.single_label import Discriminant, folds_for
from rcl.discriminant.solver import SHRINKAGES
from rcl.reviewing.findings import Picture, Suspect

FOLDS = 5
WRONG_SHARE = 0.02  # of all labels, before the images are looked at
LEAST_DOUBT = 0.02


def out_of_fold_logits(
    features: Tensor, labels: Labels, groups: Tensor, *, multi_label: bool
) -> Tensor:
    """A group's images share a fold. A class that the other folds lack gets NaN."""
    positive, classes = labels.positive, labels.values.shape[1]
    logits, folds = torch.full(positive.shape, torch.nan), stratified_folds(positive, groups)
    for fold in folds.unique():
        others = (folds != fold).nonzero().flatten()
        moments = Moments(features.shape[1], classes, 1 if multi_label else folds_for(classes))
        for rows in others.split(8192):
            moments.add_images(features[rows])
            images, shown = positive[rows].nonzero().T
            moments.add_positives(features[rows[images]], shown, rows[images])
        if not len(moments.present):
            continue
        if multi_label:
            fit = fit_detectors(moments, (~labels.known[others]).sum(0), SHRINKAGES)
        else:
            fit = Discriminant(moments).fit(SHRINKAGES)
        own = (folds == fold).nonzero()
        logits[own, moments.present] = F.linear(features[own.flatten()], fit.weight, fit.bias)
    return logits


def stratified_folds(positive: Tensor, groups: Tensor) -> Tensor:
    """The groups are dealt in the order of their classes, so a small class is spread over folds."""
    in_order = dict.fromkeys(groups[rarest_classes(positive).argsort(stable=True)].tolist())
    folds = {group: place % FOLDS for place, group in enumerate(in_order)}
    return torch.tensor([folds[group] for group in groups.tolist()])


def single_label_doubts(logits: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """The probability that each label is wrong, if wrong ones are random, and the likeliest class.

    The logits assume equal classes, so the classes' sizes are put back in.
    """
    joint = (logits + positive.sum(0).log()).nan_to_num(-torch.inf)
    others = joint.masked_fill(positive, -torch.inf)
    prior = math.log(WRONG_SHARE / (1 - WRONG_SHARE) / max(1, positive.shape[1] - 1))
    doubts = (others.logsumexp(1) - joint[positive] + prior).sigmoid()
    return doubts.masked_fill(logits[positive].isnan(), 0).nan_to_num(0), others.argmax(1)


def multi_label_doubts(logits: Tensor, labels: Labels) -> Tensor:
    """For each cell. As many labels are taken to be wrongly set as are wrongly missing."""
    prevalences = labels.positive.sum(0) / labels.known.sum(0).clamp_min(1)
    against = torch.where(labels.positive, prevalences.logit(1e-6) - logits, logits)
    doubts = (against + math.log(WRONG_SHARE / (1 - WRONG_SHARE))).sigmoid()
    return doubts.nan_to_num(0) * labels.known


def suspects_in(
    logits: Tensor,
    labels: Labels,
    names: Sequence[str],
    picture: Callable[[int], Picture],
    *,
    multi_label: bool,
) -> list[Suspect]:
    """The most doubtful first, and one for each image at most."""
    if multi_label:
        doubts, classes = multi_label_doubts(logits, labels).max(1)
    else:
        doubts, classes = single_label_doubts(logits, labels.positive)
    suspects = []
    for row in doubts.argsort(descending=True, stable=True)[
        : int((doubts > LEAST_DOUBT).sum())
    ].tolist():
        given, index = (
            {*labels[row : row + 1].positive[0].nonzero().flatten().tolist()},
            int(classes[row]),
        )
        suggested = given ^ {index} if multi_label else {index}
        texts = ("|".join(names[each] for each in sorted(part)) for part in (given, suggested))
        suspects.append(Suspect(picture(row), next(texts), next(texts), float(doubts[row])))
    return suspects
