"""A user's own metrics, on the predictions that the built-in scores are made from."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.data.stream import Stream, Task
from rcl.metrics.continual import Score
from rcl.metrics.scoring import Predictions
from rcl.record.formatting import ALL_LABELS

Metric = Callable[[Tensor, Tensor], Any]  # of logits and targets, as torchmetrics takes them

UNSEEN_LOGIT = -1e9
UNKNOWN_TARGET = -1


def check_metric_names(metrics: Mapping[str, Metric]) -> None:
    for name in metrics:
        if name in ALL_LABELS or name.startswith("task_il"):
            raise UserError(f"The metric '{name}' has the name of a built-in score. Rename it.")


def custom_scores(
    metrics: Mapping[str, Metric],
    predictions: Mapping[str, Predictions],
    stream: Stream,
    tasks: Sequence[Task],
) -> dict[str, Score]:
    """Over the images of all domains together."""
    if not metrics:
        return {}
    seen = stream.class_mask(tasks)
    logits = torch.cat([part.logits for part in predictions.values()])
    logits = logits.masked_fill(~seen, UNSEEN_LOGIT)
    truth = torch.cat([part.truth.long() for part in predictions.values()])
    targets = truth.masked_fill(~seen, UNKNOWN_TARGET) if stream.multi_label else truth.argmax(1)
    return {
        name: as_score(name, metric(logits.clone(), targets.clone())) if len(logits) else None
        for name, metric in metrics.items()
    }


def as_score(name: str, value: Any) -> Score:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if value is not None and not isinstance(value, Real):
        raise UserError(f"The metric '{name}' gave a {type(value).__name__}. Return one number.")
    return float(value) if value is not None and math.isfinite(value) else None
