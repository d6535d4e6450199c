"""Accuracy of single-label predictions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_stat_scores

from rcl.metrics.continual import Score, mean


def class_accuracies(logits: Tensor, truth: Tensor, candidates: Sequence[int]) -> dict[int, Score]:
    """Each candidate class's accuracy, when the prediction is the best of the candidates."""
    choices = torch.tensor(candidates)
    rows = torch.isin(truth, choices)
    if not rows.any():
        return dict.fromkeys(candidates)
    predicted = choices[logits[rows.nonzero(), choices].argmax(1)]
    counts = multiclass_stat_scores(predicted, truth[rows], logits.shape[1], average=None)
    return {
        index: hits / images if images else None
        for index, (hits, *_, images) in zip(candidates, counts[choices].tolist(), strict=True)
    }


def by_shots(accuracies: Sequence[Score], train_counts: Sequence[int]) -> dict[str, Score]:
    """The mean accuracy of the classes with over 100, 20 to 100, and under 20 training images."""
    pairs = list(zip(accuracies, train_counts, strict=True))
    return {
        "many_shot": mean(score for score, count in pairs if count > 100),
        "medium_shot": mean(score for score, count in pairs if 20 <= count <= 100),
        "few_shot": mean(score for score, count in pairs if count < 20),
    }


def thirds(accuracies: Sequence[Score], train_counts: Sequence[int]) -> dict[str, Score]:
    """The mean accuracy of the most, the middling and the least frequent classes."""
    parts = np.array_split(np.argsort(-np.array(train_counts), kind="stable"), 3)
    return {
        name: mean(accuracies[index] for index in part)
        for name, part in zip(("head", "middle", "tail"), parts, strict=True)
    }
