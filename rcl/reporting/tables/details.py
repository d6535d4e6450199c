"""Tables of what only some records hold, such as domains, warnings and a user's metrics."""

import math
from collections.abc import Iterator
from typing import Any

from rcl.base.wording import condensed, counted, some
from rcl.data.messages import WARNING
from rcl.record.formatting import Unit
from rcl.reporting.estimates import Estimate, estimate
from rcl.reporting.naming import metric_title
from rcl.reporting.pooling import Benchmark, Cell, Row
from rcl.reporting.runs import Run
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

FRACTION, COUNT = Unit(1, 3), Unit(1, 0)
DOMAIN_METRICS = ("f1", "always_yes_f1", "auroc", "ap")
INFERRED = {"cells": COUNT, "precision": FRACTION, "recall": FRACTION}
FINDING_METRICS = {"sensitivity": "Sensitivity", "specificity": "Specificity", "auroc": "AUROC"}
SIGNIFICANT_DIGITS, MOST_DECIMALS = 3, 12


def cells_with(benchmark: Benchmark, key: str) -> Iterator[tuple[Row, Cell, list[Any]]]:
    for row in benchmark.rows:
        for cell in row.cells.values():
            if parts := [run.result[key] for run in cell.finished if run.result.get(key)]:
                yield row, cell, parts


def domains_table(benchmark: Benchmark) -> Table:
    body = []
    for row, cell, parts in cells_with(benchmark, "per_domain"):
        for domain in dict.fromkeys(domain for part in parts for domain in part):
            means = [estimate(p.get(domain, {}).get(m) for p in parts) for m in DOMAIN_METRICS]
            scores = [entries.score_entry(mean, FRACTION, cell) for mean in means]
            body.append([Entry(domain), *entries.row_entries(row), *scores])
    body.sort(key=lambda line: line[0].text)
    if len({line[0].text for line in body}) < 2:
        body = []  # one domain would repeat the main table
    columns = [Column("Domain"), *entries.ROW_COLUMNS]
    columns += [entries.score_column(metric_title(m, multi_label=True)) for m in DOMAIN_METRICS]
    caption = f"Final scores in each domain of {benchmark.title}. {entries.CELL_LEGEND}"
    name, notes = f"{benchmark.name}-domains", entries.mark_notes(body)
    return Table(name, "Scores by domain", caption, columns, body, notes, in_blocks=True)


def inferred_labels_table(benchmark: Benchmark) -> Table:
    body = []
    for row, cell, parts in cells_with(benchmark, "inferred_labels"):
        for number, seeds in enumerate(zip(*parts, strict=False), start=1):
            if not any(task.get("stream") or task.get("memory") for task in seeds):
                continue
            line = [*reversed(entries.row_entries(row)), entries.number_entry(number)]
            for place in ("stream", "memory"):
                for key, unit in INFERRED.items():
                    mean = estimate((task.get(place) or {}).get(key) for task in seeds)
                    line.append(entries.score_entry(mean, unit, cell))
            body.append(line)
    columns = [*reversed(entries.ROW_COLUMNS), Column("Task", "number")]
    columns += [
        entries.score_column(key.capitalize(), place)
        for place in ("New images", "Memory")
        for key in INFERRED
    ]
    caption = (
        f"The labels that a method inferred on {benchmark.title}, against the hidden truth. "
        f"A cell is one class of one image. {entries.CELL_LEGEND}"
    )
    name, notes = f"{benchmark.name}-inferred-labels", entries.mark_notes(body)
    return Table(name, "Inferred labels", caption, columns, body, notes, in_blocks=True)


def findings_table(benchmark: Benchmark) -> Table:
    body = [
        [
            *reversed(entries.row_entries(row)),
            entries.number_entry(run.seed),
            *(Entry(finding[key]) for key in ("domain", "class")),
            *(entries.number_entry(finding[key]) for key in ("images", "positives")),
            *(interval_entry(finding.get(metric)) for metric in FINDING_METRICS),
        ]
        for row, cell, _ in cells_with(benchmark, "findings")
        for run in cell.finished
        for finding in run.result.get("findings") or []
    ]
    columns = [*reversed(entries.ROW_COLUMNS), Column("Seed", "number"), Column("Domain")]
    columns += [Column("Finding"), Column("Images", "number"), Column("Positives", "number")]
    columns += [Column(t, "number", fields=("", "low", "high")) for t in FINDING_METRICS.values()]
    caption = (
        f"Each finding on {benchmark.title}, with a 95% bootstrap interval over patients. "
        "An interval belongs to one run, so seeds are not pooled."
    )
    return Table(f"{benchmark.name}-findings", "Findings", caption, columns, body, in_blocks=True)


def interval_entry(score: dict[str, float | None] | None) -> Entry:
    value, low, high = ((score or {}).get(key) for key in ("value", "low", "high"))
    if value is None:
        return Entry("-")
    interval = "" if low is None or high is None else f" ({low:.3f} to {high:.3f})"
    return Entry(f"{value:.3f}{interval}", (value, low, high))


def tasks_table(benchmark: Benchmark) -> Table:
    body = [
        [
            entries.ratio_entry(ratio),
            *(entries.number_entry(count) for count in (run.seed, number, task["train"])),
            Entry(task["domain"] if len({t["domain"] for t in run.tasks}) > 1 else ""),
            Entry(", ".join(task["classes"])),
        ]
        for ratio in benchmark.ratios
        for run in [run for row in benchmark.rows for run in row.cells[ratio].finished][:1]
        for number, task in enumerate(run.tasks, start=1)
    ]
    columns = [entries.RATIO_COLUMN, *(Column(t, "number") for t in ("Seed", "Task", "Images"))]
    columns += [Column("Domain"), Column("Classes", "prose")]
    caption = f"The tasks of {benchmark.title} at one seed, with their training images."
    table = Table(f"{benchmark.name}-tasks", "Tasks", caption, columns, body, in_blocks=True)
    return table.without_blank_columns()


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
