"""The part of a benchmark that its figures show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rcl.record.formatting import Unit, unit_of
from rcl.reporting.estimates import estimate
from rcl.reporting.figures.style import Look, row_looks
from rcl.reporting.naming import Budget, buffer_name
from rcl.reporting.pooling import Benchmark, Ratio, Row, grouped
from rcl.reporting.ranking import ranked
from rcl.reporting.reading import Records
from rcl.reporting.runs import Run

CROWD = 20  # more rows than this cannot be told apart
MOST_BANDS = 8


@dataclass
class Scene:
    benchmark: Benchmark
    methods: Mapping[str, Look]
    records: Records

    @cached_property
    def budgets(self) -> dict[Budget, list[Row]]:
        budgets = {}
        for size, admitted in self.benchmark.budgets.items():
            rows = [row for row in admitted if any(run.result for run in row.runs)]
            if len(rows) > CROWD:
                variants = grouped(rows, lambda row: (row.strategy, row.hidden)).values()
                rows = [max(of, key=self.overall_score) for of in variants]
            if rows:
                budgets[size] = rows
        return budgets

    @cached_property
    def focus(self) -> tuple[Ratio, Budget]:
        """The ratio and buffer size with the most finished rows, and of those the hardest."""
        places = [(ratio, size) for ratio in self.benchmark.ratios for size in self.budgets]
        return max(places, key=lambda place: len(self.rows_at(*place)))

    @property
    def rows(self) -> list[Row]:
        return self.rows_at(*self.focus)

    @property
    def leaders(self) -> list[Row]:
        """The focused rows, best first."""
        best = ranked(self.rows, self.focus[0], self.benchmark.headline)
        return [*best, *(row for row in self.rows if row not in best)]

    @cached_property
    def looks(self) -> dict[str, Look]:
        return row_looks([row for rows in self.budgets.values() for row in rows], self.methods)

    @property
    def unit(self) -> Unit:
        return unit_of(self.benchmark.headline, multi_label=self.benchmark.multi_label)

    @property
    def score_name(self) -> str:
        return "F1" if self.benchmark.multi_label else "Class-IL accuracy (%)"

    def rows_at(self, ratio: Ratio, size: Budget) -> list[Row]:
        return [row for row in self.budgets[size] if row.cells[ratio].finished]

    def runs_of(self, row: Row) -> Sequence[Run]:
        return row.cells[self.focus[0]].finished

    def look(self, row: Row) -> dict[str, Any]:
        return self.looks[row.label]._asdict()

    def overall_score(self, row: Row) -> float:
        score = estimate(run.scores.get(self.benchmark.headline) for run in row.runs)
        return score.mean if score else -1

    def place(self, *, ratio: bool = True, buffer: bool = True) -> str:
        words = [self.benchmark.title]
        words += [f"ratio {self.focus[0]}"] * bool(ratio and self.focus[0])
        words += [f"buffer {buffer_name(self.focus[1])}"] * bool(buffer and self.focus[1])
        return ", ".join(words)

    @property
    def has_bands(self) -> bool:
        return max(map(len, self.budgets.values())) <= MOST_BANDS

    @property
    def averaging(self) -> str:
        return "Means over seeds" + ", with bands of one standard deviation" * self.has_bands + "."

    @property
    def selection(self) -> str:
        crowded = any(len(rows) > CROWD for rows in self.benchmark.budgets.values())
        return " Of a method's variants, only the best is drawn." * crowded
