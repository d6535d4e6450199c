"""Our cells beside the printed ones, where the protocol is the paper's."""

from collections.abc import Iterator
from typing import NamedTuple

from rcl.record.formatting import unit_of
from rcl.reporting.naming import buffer_name, metric_title
from rcl.reporting.pooling import Benchmark, Cell, Ratio, Row, grouped
from rcl.reporting.published.field import cells_for
from rcl.reporting.published.printed import (
    Printed,
    benchmark_obstacle,
    printed_for,
    row_obstacle,
)
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

SINGLE_LABEL = ("class_il", "task_il", "bwt")
MULTI_LABEL = ("f1", "forgetting", "relative_gap")
DOUBTFUL = "?"


class Match(NamedTuple):
    row: Row
    ratio: Ratio
    printed: dict[str, Printed]  # by metric
    obstacle: str | None


def matches(benchmark: Benchmark) -> Iterator[Match]:
    """The finished cells for which a paper printed the same method, buffer and ratio."""
    if benchmark_obstacle(benchmark):
        return
    for row in benchmark.rows:
        for ratio, cell in row.cells.items():
            if cell.finished and (printed := printed_for(benchmark, row, ratio)):
                yield Match(row, ratio, printed, row_obstacle(row, next(iter(printed.values()))))


def comparability(benchmark: Benchmark) -> str:
    if cells_for(benchmark):
        return "A table of its own says which rows are comparable with published figures."
    obstacles = [match.obstacle for match in matches(benchmark)]
    if None in obstacles:
        return "Only the rows set beside the published figures are comparable with them."
    reasons = "; ".join(list(dict.fromkeys(filter(None, obstacles)))[:3])
    reason = benchmark_obstacle(benchmark) or reasons or "the papers print none of these cells"
    return f"Not comparable with published figures: {reason}."


def published_table(benchmark: Benchmark) -> Table:
    multi_label, found = benchmark.multi_label, list(matches(benchmark))
    comparable = [match for match in found if not match.obstacle]
    metrics = MULTI_LABEL if multi_label else SINGLE_LABEL
    columns = [*entries.ROW_COLUMNS, entries.RATIO_COLUMN]
    for metric in metrics:
        group = metric_title(metric, multi_label=multi_label)
        printed_column = Column("Published", "number", group, ("mean", "spread", "doubt"))
        columns += [entries.score_column("Ours", group), printed_column]
        columns.append(Column("Difference", "number", group))
    body, notes = [], []
    for row, ratio, printed, _ in comparable:
        line = [*entries.row_entries(row), entries.ratio_entry(ratio)]
        for metric in metrics:
            line += beside(row.cells[ratio], metric, printed.get(metric), multi_label=multi_label)
        body.append(line)
        place = f"{row.label}, buffer {buffer_name(row.budget)}" + f", ratio {ratio}" * bool(ratio)
        notes += [
            f"{DOUBTFUL} {place}, {metric_title(metric, multi_label=multi_label)}: {cell.doubt}."
            for metric, cell in printed.items()
            if cell.doubt
        ]
    for obstacle, alike in grouped(found, lambda match: match.obstacle).items():
        if obstacle:
            labels = ", ".join(dict.fromkeys(match.row.label for match in alike))
            notes.append(f"Not comparable, having {obstacle}: {labels}.")
    sources = dict.fromkeys(cell.source for match in comparable for cell in match.printed.values())
    caption = (
        f"Measured on {benchmark.title}, beside the figures printed in {' and '.join(sources)}. "
        "Ours: mean ± standard deviation (seeds). The difference is ours minus the printed mean. "
        + (
            f"Always answering yes gives an F1 of {entries.floor_entry(benchmark)}."
            if multi_label
            else "The paper does not say what its ± means."
        )
    )
    name, title = f"{benchmark.name}-published", "Beside the published figures"
    notes = entries.mark_notes(body) + notes
    return Table(name, title, caption, columns, body, notes, in_blocks=True).without_blank_columns()


def beside(cell: Cell, metric: str, printed: Printed | None, *, multi_label: bool) -> list[Entry]:
    unit, ours = unit_of(metric, multi_label=multi_label), cell.estimate(metric)
    if printed is None:
        return [entries.score_entry(ours, unit, cell), Entry("-"), entries.number_entry(None)]
    mean, spread = float(printed.mean), float(printed.spread) if printed.spread else None
    text = printed.mean + (f" ± {printed.spread}" if printed.spread else "")
    return [
        entries.score_entry(ours, unit, cell),
        Entry(text, (mean, spread, printed.doubt), DOUBTFUL * bool(printed.doubt)),
        entries.scaled_entry(ours.mean - mean / unit.scale if ours else None, unit, signed=True),
    ]
