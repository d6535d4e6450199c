"""Means over seeds, and whether a difference between two of them is more than noise."""

import math
import statistics
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
CONFIDENCE = 0.95
ROUNDING = 1e-12


class Estimate(NamedTuple):
    mean: float
    deviation: float | None  # the sample's, with n - 1
    seeds: int


class Lead(NamedTuple):
    seeds: int
    mean: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None


def estimate(values: Iterable[float | None]) -> Estimate | None:
    defined = [value for value in values if value is not None]
    if not defined:
        return None
    deviation = statistics.stdev(defined) if len(defined) > 1 else None
    return Estimate(statistics.fmean(defined), deviation, len(defined))


def paired_lead(first: Mapping[Key, float], second: Mapping[Key, float]) -> Lead:
    """First minus second over the keys that both have, with Student's paired interval."""
    shared = [key for key in first if key in second]
    difference = estimate(first[key] - second[key] for key in shared)
    if difference is None:
        return Lead(0)
    # Equal differences would give an interval of no width, which claims too much.
    if math.isclose(difference.deviation or 0, 0, abs_tol=ROUNDING):
        return Lead(len(shared), difference.mean)
    from scipy.stats import ttest_rel  # a sweep of one seed need not wait for this import

    test = ttest_rel([first[key] for key in shared], [second[key] for key in shared])
    low, high = test.confidence_interval(CONFIDENCE)
    return Lead(len(shared), difference.mean, (float(low), float(high)), float(test.pvalue))
