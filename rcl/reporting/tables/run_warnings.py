"""What the runs' records warn of, such as test images that were also trained on."""

from rcl.base.terminal_text import condensed
from rcl.base.wording import counted, some
from rcl.data.messages import WARNING
from rcl.reporting.pooling import Benchmark, Row
from rcl.reporting.runs import Run
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table


def warned_runs(benchmark: Benchmark) -> dict[str, dict[Run, Row]]:
    warned: dict[str, dict[Run, Row]] = {}
    for row in benchmark.rows:
        for run in row.runs:
            for warning in run.result.get("warnings") or []:
                warned.setdefault(warning.removeprefix(WARNING), {})[run] = row
    return warned


def warning_lines(benchmark: Benchmark) -> list[str]:
    return [WARNING + line for line in condensed(warned_runs(benchmark))]


def warnings_table(benchmark: Benchmark) -> Table:
    body = [
        [
            Entry(warning),
            entries.number_entry(len(runs)),
            Entry(some(dict.fromkeys(row.label for row in runs.values()))),
            Entry(some(sorted({run.seed for run in runs}))),
        ]
        for warning, runs in warned_runs(benchmark).items()
    ]
    columns = [Column("Warning", "prose"), Column("Runs", "number")]
    columns += [Column("Methods", "prose"), Column("Seeds")]
    runs = counted(len(benchmark.finished), "finished run")
    caption = f"Every warning of the {runs} on {benchmark.title}."
    return Table(f"{benchmark.name}-warnings", "Warnings", caption, columns, body)
