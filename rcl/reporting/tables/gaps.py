"""The cells that lack runs, each with the command that fills it."""

from collections.abc import Iterator

from rcl.reporting.pooling import Benchmark, Ratio, Row, grouped
from rcl.reporting.recipes import command_for
from rcl.reporting.runs import RATIO, Run
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

COLUMNS = [
    *entries.ROW_COLUMNS,
    *(entries.RATIO_COLUMN, Column("Seeds"), Column("State")),
    *(Column("Error", "prose"), Column("Command", "code")),
]


def gaps_table(benchmark: Benchmark) -> Table:
    body = [
        [*entries.row_entries(row), entries.ratio_entry(ratio), *map(Entry, gap)]
        for row in benchmark.rows
        for ratio in benchmark.ratios
        for gap in gaps_of(row, ratio)
    ]
    caption = f"Runs that {benchmark.title} still lacks. An unfinished one may be training now."
    name, title = f"{benchmark.name}-missing", "Missing and failed runs"
    return Table(name, title, caption, COLUMNS, body).without_blank_columns()


def gaps_of(row: Row, ratio: Ratio) -> Iterator[tuple[str, str, str, str]]:
    def listed(seeds: list[int]) -> str:
        return ", ".join(map(str, seeds))

    def parent(run: Run) -> str:
        return str(run.config.get("continue_from"))

    runs = row.cells[ratio].runs
    if not runs:  # no job list asked for it, so it takes the seeds of the row's other cells
        for alike in grouped(row.runs, parent).values():
            seeds = sorted({run.seed for run in alike})
            yield listed(seeds), "missing", "", command_for(alike[0], seeds, {RATIO: ratio})
    lacking = (run for run in runs if not run.result)
    for (status, _), alike in grouped(lacking, lambda run: (run.status, parent(run))).items():
        seeds, changes = [run.seed for run in alike], {"rerun": True} if status == "damaged" else {}
        errors = " ".join(dict.fromkeys(run.error for run in alike))
        yield listed(seeds), status, errors, command_for(alike[0], seeds, changes)
