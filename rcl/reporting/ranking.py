"""Which row is best in a column, and by how much it leads the next."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from rcl.reporting.estimates import Lead, paired_lead
from rcl.reporting.naming import Budget
from rcl.reporting.pooling import Benchmark, Ratio, Row, grouped

LOWER_IS_BETTER = ("forgetting", "relative_gap")


class Contest(NamedTuple):
    buffer: Budget
    ratio: Ratio
    metric: str
    best: list[Row]  # several, if they tie
    runner_up: Row
    lead: Lead

    @property
    def is_clear(self) -> bool:
        return self.lead.interval is not None and self.lead.interval[0] > 0


def sign_of(metric: str) -> int:
    return -1 if metric in LOWER_IS_BETTER else 1


def ranked(rows: Sequence[Row], ratio: Ratio, metric: str) -> dict[Row, float]:
    """The means of the rows that have one, best first. Joint training does not compete."""
    means = {
        row: estimate.mean
        for row in rows
        if not row.is_upper_bound and (estimate := row.cells[ratio].estimate(metric))
    }
    return dict(sorted(means.items(), key=lambda pair: -sign_of(metric) * pair[1]))


def contests(benchmark: Benchmark, metric: str) -> Iterator[Contest]:
    """Among the rows that one buffer size admits, and that have one backbone."""
    for buffer, admitted in benchmark.budgets.items():
        alike = grouped(admitted, lambda row: row.backbone).values()
        for rows, ratio in product(alike, benchmark.ratios):
            means = ranked(rows, ratio, metric)
            if len(means) < 2:
                continue
            first, second, *_ = means
            ahead, behind = (row.cells[ratio].by_data(metric) for row in (first, second))
            lead = paired_lead(*(ahead, behind)[:: sign_of(metric)])
            best = [row for row in means if math.isclose(means[row], means[first])]
            yield Contest(buffer, ratio, metric, best, second, lead)
