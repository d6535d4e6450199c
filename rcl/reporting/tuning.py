"""Each method's best settings on the validation split."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from rcl.reporting.naming import varying_keys
from rcl.reporting.pooling import Benchmark, Ratio, Row, grouped
from rcl.reporting.runs import Run

Trial = tuple[Ratio, int]  # with a seed


class Choice(NamedTuple):
    """The outcome of one method's search at one buffer size."""

    metric: str
    scores: dict[Row, dict[Trial, float]]  # of the rows that ran every trial, best first
    tried: list[Row]

    @property
    def row(self) -> Row:
        return next(iter(self.scores))

    @property
    def run(self) -> Run:
        return next(run for run in self.row.runs if run.result)

    @property
    def fits_a_file(self) -> bool:
        """Python reads no tuned file, and a continued run's inherited settings win over one."""
        return self.run.from_command and "continue_from" not in self.row.settings

    @property
    def searched(self) -> list[str]:
        return self.row.recorded_among(varying_keys([row.settings for row in self.tried]))


def choices(benchmark: Benchmark) -> Iterator[Choice]:
    """A buffer size is a budget and a ratio belongs to the data, so neither is ever chosen."""
    if benchmark.settings.get("split") != "val":
        return
    for rows in grouped(benchmark.rows, lambda row: (row.strategy, row.budget)).values():
        if len(rows) > 1 and (
            choice := best_of(rows, benchmark.headline) or best_of(rows, "task_il")
        ):
            yield choice


def best_of(rows: list[Row], metric: str) -> Choice | None:
    """A row that lacks a trial does not compete, or an easy seed could make it win."""
    scores = {
        row: {
            (ratio, seed): score
            for ratio, cell in row.cells.items()
            for (seed, _), score in cell.by_data(metric).items()
        }
        for row in rows
    }
    if not (trials := max(scores.values(), key=len).keys()):
        return None
    complete = [row for row in rows if scores[row].keys() == trials]
    complete.sort(key=lambda row: -fmean(scores[row].values()))
    return Choice(metric, {row: scores[row] for row in complete}, rows)
