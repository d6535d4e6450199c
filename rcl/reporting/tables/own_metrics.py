"""The final scores of the metrics that a user has added."""

import math

from rcl.record.formatting import Unit
from rcl.reporting.estimates import Estimate, estimate
from rcl.reporting.pooling import Benchmark, Cell
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Table

SIGNIFICANT_DIGITS, MOST_DECIMALS = 3, 12


def own_metrics_table(benchmark: Benchmark) -> Table:
    names = list(
        dict.fromkeys(n for r in benchmark.finished for n in r.result.get("metrics") or {})
    )
    cells = [
        (row, ratio, cell)
        for row in benchmark.rows
        for ratio, cell in row.cells.items()
        if any(run.result.get("metrics") for run in cell.finished)
    ]
    units = {name: unit_for([final(cell, name) for *_, cell in cells]) for name in names}
    body = [
        [*entries.row_entries(row), entries.ratio_entry(ratio)]
        + [entries.score_entry(final(cell, name), units[name], cell) for name in names]
        for row, ratio, cell in cells
    ]
    columns = [*entries.ROW_COLUMNS, entries.RATIO_COLUMN, *map(entries.score_column, names)]
    caption = f"Your own metrics after the last task of {benchmark.title}. {entries.CELL_LEGEND}"
    name, notes = f"{benchmark.name}-metrics", entries.mark_notes(body)
    table = Table(name, "Your own metrics", caption, columns, body, notes, in_blocks=True)
    return table.without_blank_columns()


def final(cell: Cell, name: str) -> Estimate | None:
    curves = [(run.result.get("metrics") or {}).get(name) for run in cell.finished]
    return estimate(curve[-1] for curve in curves if curve)


def unit_for(scores: list[Estimate | None]) -> Unit:
    """Nothing is known of a metric's scale, so the largest mean sets the decimals."""
    largest = max((abs(score.mean) for score in scores if score), default=0) or 0.1
    decimals = SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(largest))
    return Unit(1, min(max(decimals, 1), MOST_DECIMALS))
