"""Training labels that a discriminant doubts, when it is fitted without the image."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rcl.data.labels import PackedLabels
from rcl.reviewing.findings import Picture, Suspect

WRONG_SHARE = 0.02  # of all labels, before the images are looked at
LEAST_DOUBT = 0.02


def single_label_doubts(logits: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """The probability that each label is wrong, if wrong ones are random, and the likeliest class.

    The logits assume equal classes, so the classes' sizes are put back in.
    """
    joint = (logits + positive.sum(0).log()).nan_to_num(-torch.inf)
    others = joint.masked_fill(positive, -torch.inf)
    prior = math.log(WRONG_SHARE / (1 - WRONG_SHARE) / max(1, positive.shape[1] - 1))
    doubts = (others.logsumexp(1) - joint[positive] + prior).sigmoid()
    return doubts.masked_fill(logits[positive].isnan(), 0).nan_to_num(0), others.argmax(1)


def multi_label_doubts(logits: Tensor, labels: PackedLabels) -> Tensor:
    """For each cell. As many labels are taken to be wrongly set as are wrongly missing."""
    prevalences = labels.positive.sum(0) / labels.known.sum(0).clamp_min(1)
    against = torch.where(labels.positive, prevalences.logit(1e-6) - logits, logits)
    doubts = (against + math.log(WRONG_SHARE / (1 - WRONG_SHARE))).sigmoid()
    return doubts.nan_to_num(0) * labels.known


def suspects_in(
    logits: Tensor,
    labels: PackedLabels,
    names: Sequence[str],
    picture: Callable[[int], Picture],
) -> list[Suspect]:
    """The most doubtful first, and one for each image at most."""
    multi_label = labels.multi_label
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
        label, likelier = (tuple(names[n] for n in sorted(part)) for part in (given, suggested))
        suspects.append(Suspect(picture(row), label, likelier, float(doubts[row])))
    return suspects
