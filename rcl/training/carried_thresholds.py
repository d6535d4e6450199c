"""Keep an old class's threshold meaningful while the scale of its scores drifts.

Its labels are hidden by then. So it says yes to the same share of one set of images after a task
as it did before, which needs none.
"""

import torch
from torch import Tensor

from rcl.training.device.generators import generators_untouched
from rcl.training.learner import Learner

REFERENCE_IMAGES = 2048  # at most
LEAST_VALIDATION_IMAGES = 50  # or the task's training images serve


def carries_thresholds(learner: Learner) -> bool:
    """On a benchmark a trained method's stay fixed, as in the published protocol."""
    choice, strategy = learner.settings.old_thresholds, learner.strategy
    by_default = bool(learner.stream.past.sizes) or not strategy.takes_steps
    is_chosen = choice == "carried" or (choice == "auto" and by_default)
    is_possible = not strategy.needs_task and not strategy.sets_thresholds
    is_fitted = learner.stream.multi_label and learner.settings.threshold is None
    return is_chosen and is_possible and is_fitted


def reference_logits(learner: Learner, phase: int) -> Tensor:
    stream, tasks = learner.stream, learner.phases[phase]
    examples = stream.validation.get(tasks[0].domain)
    if examples is None or len(examples) < LEAST_VALIDATION_IMAGES:
        examples = stream.train[stream.members(tasks)]
    rows = torch.linspace(0, len(examples) - 1, REFERENCE_IMAGES).long().unique()
    with generators_untouched(learner.hardware.device):
        return learner.net.score(examples[rows].images.to(learner.hardware.device)).cpu()


def carry_thresholds(learner: Learner, phase: int, before: Tensor) -> None:
    """`before` holds the reference images' logits from the task's start."""
    after, thresholds = reference_logits(learner, phase), learner.net.thresholds
    for index in learner.strategy.old.nonzero().flatten().tolist():
        thresholds[index] = carried(float(thresholds[index]), before[:, index], after[:, index])


def carried(threshold: float, before: Tensor, after: Tensor) -> float:
    if before.equal(after) or not 0 < threshold < 1:
        return threshold
    passed = int((before.sigmoid() >= threshold).sum())
    if 0 < passed < len(after):
        ranked = after.double().sort(descending=True).values
        return float(ranked[passed - 1 : passed + 1].mean().sigmoid())
    if not (before.std() > 0 and after.std() > 0):
        return threshold
    # It lies beyond all these images, and stays as many standard deviations from their mean.
    distance = (torch.tensor(threshold).double().logit() - before.mean()) / before.std()
    return float((after.mean() + distance * after.std()).sigmoid())
