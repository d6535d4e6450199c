"""Scores and thresholds for one class of a multi-label stream. `truth` is boolean."""

from torch import Tensor
from torchmetrics.functional.classification import (
    binary_auroc,
    binary_average_precision,
    binary_f1_score,
    binary_precision_recall_curve,
)

from rcl.metrics.continual import Score

DEFAULT_THRESHOLD = 0.5


def best_threshold(logits: Tensor, truth: Tensor) -> float:
    """The probability with the best F1, halfway between the two scores that it separates."""
    if not truth.any():
        return DEFAULT_THRESHOLD
    precision, recall, cuts = binary_precision_recall_curve(logits.sigmoid(), truth.long())
    f1 = (2 * precision * recall / (precision + recall)).nan_to_num()
    best = int(f1[:-1].argmax())
    below = cuts[best - 1] if best else 0
    halfway = (cuts[best] + below) / 2
    return float(halfway if halfway > below else cuts[best])  # neighbouring floats have no middle


def f1(predicted: Tensor, truth: Tensor) -> Score:
    return binary_f1_score(predicted.long(), truth.long()).item() if truth.any() else None


def auroc(logits: Tensor, truth: Tensor) -> Score:
    defined = truth.any() and not truth.all()
    return binary_auroc(ranks(logits), truth.long()).item() if defined else None


def average_precision(logits: Tensor, truth: Tensor) -> Score:
    return binary_average_precision(ranks(logits), truth.long()).item() if truth.any() else None


def ranks(logits: Tensor) -> Tensor:
    # Given logits, torchmetrics guesses whether to apply a sigmoid, which would tie large ones.
    return logits.unique(return_inverse=True)[1].double() / len(logits)
