"""Each finding's sensitivity, specificity and AUROC, with a bootstrap interval over patients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rcl.base.seeds import random_stream
from rcl.data.stream import Stream
from rcl.metrics.scoring import Predictions

SCORES = ("sensitivity", "specificity", "auroc")
PERCENTILES = (2.5, 97.5)


def findings(
    stream: Stream, predictions: Mapping[str, Predictions], thresholds: Tensor, resamples: int
) -> list[dict[str, Any]]:
    """One entry for each class of each domain. An image with no group is its own."""
    entries = []
    for domain, index in dict.fromkeys((t.domain, i) for t in stream.tasks for i in t.classes):
        if domain in predictions:
            ids, logits, truth = predictions[domain].of_class(index)
            groups = [stream.provenance.group_of(i) for i in ids.tolist()]
            decided = (logits.sigmoid() >= thresholds[index]).numpy()
            entry = {"domain": domain, "class": stream.class_names[index]}
            entry |= finding(logits.numpy(), decided, truth.numpy(), groups, resamples)
            entries.append(entry)
    return entries


def finding(
    logits: NDArray[Any],
    decided: NDArray[np.bool_],
    truth: NDArray[np.bool_],
    groups: Sequence[str],
    resamples: int,
) -> dict[str, Any]:
    """A resample in which a score is undefined is left out of that score's interval."""
    names, patients = np.unique(groups, return_inverse=True)
    ranks = np.unique(logits, return_inverse=True)[1]

    def scores(copies: NDArray[Any]) -> list[float]:
        positive, negative = copies * truth, copies * ~truth
        tied = np.bincount(ranks, negative)
        beaten = (tied.cumsum() - tied / 2)[ranks]
        with np.errstate(invalid="ignore"):
            return [
                (positive * decided).sum() / positive.sum(),
                (negative * ~decided).sum() / negative.sum(),
                (positive * beaten).sum() / (positive.sum() * negative.sum()),
            ]

    random, count = random_stream(0, "bootstrap"), len(names)
    draws = (random.randint(max(1, count), size=count) for _ in range(resamples))
    resampled = np.array([scores(np.bincount(drawn, minlength=count)[patients]) for drawn in draws])
    entry: dict[str, Any] = {"images": len(truth), "positives": int(truth.sum())}
    for name, value, column in zip(SCORES, scores(np.ones(len(truth))), resampled.T, strict=True):
        defined = column[~np.isnan(column)]
        low, high = np.percentile(defined, PERCENTILES).tolist() if len(defined) else (None, None)
        entry[name] = {"value": None if np.isnan(value) else float(value), "low": low, "high": high}
    return entry
