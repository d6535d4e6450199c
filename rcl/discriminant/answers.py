"""The last steps of a prediction. They take arrays of NumPy or of torch, and import neither."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

Array = Any


def chosen_among(
    probabilities: Array, thresholds: Array, has_threshold: Array, library: ModuleType
) -> Array:
    """Those that reach their thresholds or, if none does, the likeliest that has no threshold."""
    reached = (probabilities >= thresholds) & has_threshold
    likeliest = library.where(has_threshold, -1, probabilities).argmax(1)[:, None]
    is_likeliest = likeliest == library.arange(len(thresholds), device=thresholds.device)
    return reached | (is_likeliest & ~has_threshold & ~reached.any(1)[:, None])


def nearest_distances(features: Array, means: Array, axes: Array, shrinkages: Array) -> Array:
    """To the nearest mean, with each of the axes shrunk."""

    def whitened(rows: Array) -> Array:
        rows = rows - means.mean(0)
        return rows - (rows @ axes.T * shrinkages) @ axes

    rows, centres = whitened(features), whitened(means)
    closest = (2 * rows @ centres.T - (centres**2).sum(1)).argmax(1)
    return ((rows - centres[closest]) ** 2).sum(1) ** 0.5


def farther_counts(folds: Iterable[tuple[Array, Array]]) -> Array:
    """How many usual images lie at least as far out. A fold has their distances and new ones."""
    return sum((usual >= distances[:, None]).sum(1) for usual, distances in folds)
