"""Which unlabelled images would teach a model most."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.reviewing.findings import Candidate, Names, Picture

REASONS = ("may be a new class", "may be a rare class", "the model is unsure")
UNUSUAL = 0.05  # the typicality below which an image may show a new class
RARE_WEIGHT, UNSURE_WEIGHT = 1.5, 0.5


class Appraisal(NamedTuple):
    picture: Picture
    suggested: Names
    worths: list[float]  # for each reason


def worths(
    probabilities: Tensor, typicalities: Tensor, counts: Tensor, *, multi_label: bool
) -> Tensor:
    """[images, reasons]. `counts` are the classes' training images."""
    counts = counts.clamp_min(1)
    rarities = (counts.min() / counts).sqrt() - (counts.min() / counts.max()).sqrt()
    new = (1 - typicalities.float() / UNUSUAL).clamp_min(0)
    if multi_label:
        rare = (probabilities * rarities).amax(1)
        unsure = 1 - (2 * probabilities - 1).abs().amin(1)
    else:
        best = probabilities.topk(2).values
        rare, unsure = probabilities @ rarities, 1 - (best[:, 0] - best[:, 1])
        # A new class that is like the known ones does not lie far out, but fits none of them well.
        new = torch.maximum(new, (1 - typicalities.float()) * (1 - best[:, 0]))
    return torch.stack([new, RARE_WEIGHT * rare, UNSURE_WEIGHT * unsure], dim=1)


def most_useful(appraisals: Sequence[Appraisal], count: int) -> list[Candidate]:
    """Each choice lowers the worth of the images with its reason and answer, so the list varies."""
    queue = [(-sum(each.worths), 0, row) for row, each in enumerate(appraisals)]
    heapq.heapify(queue)
    taken: Counter[tuple[str, Names]] = Counter()
    chosen: list[Candidate] = []
    while queue and len(chosen) < count:
        priority, alike, row = heapq.heappop(queue)
        picture, suggested, own = appraisals[row]
        reason = REASONS[own.index(max(own))]
        if alike < taken[reason, suggested]:
            alike = taken[reason, suggested]
            heapq.heappush(queue, (-sum(own) / (1 + alike) ** 0.25, alike, row))
        else:
            taken[reason, suggested] += 1
            chosen.append(Candidate(picture, suggested, reason, -priority))
    return chosen
