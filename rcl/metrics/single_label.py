"""Accuracy of single-label predictions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_accuracy

from rcl.metrics.continual import Score, mean


def class_accuracies(logits: Tensor, truth: Tensor, candidates: Sequence[int]) -> dict[int, Score]:
    """Each candidate class's accuracy, when the prediction is the best of the candidates."""
    choices = torch.tensor(candidates)
    rows = torch.isin(truth, choices)
    present = set(truth[rows].tolist())
    if not present:
        return dict.fromkeys(candidates)
    predicted = choices[logits[rows][:, choices].argmax(1)]
    accuracies = multiclass_accuracy(predicted, truth[rows], logits.shape[1], average=None)
    return {index: accuracies[index].item() if index in present else None for index in candidates}


def thirds(accuracies: Sequence[Score], train_counts: Sequence[int]) -> dict[str, Score]:
    """The mean accuracy of the most, the middling and the least frequent classes."""
    parts = np.array_split(np.argsort(-np.array(train_counts), kind="stable"), 3)
    return {
        name: mean(accuracies[index] for index in part)
        for name, part in zip(("head", "middle", "tail"), parts, strict=True)
    }
