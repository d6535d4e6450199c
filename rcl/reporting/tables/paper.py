"""One table for a paper: the methods down, and the streams with their scores across."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from rcl.base.rules import check_choice
from rcl.base.wording import counted
from rcl.record.formatting import Unit
from rcl.reporting.layout import Layout
from rcl.reporting.naming import (
    DATA_SETS,
    Budget,
    buffer_name,
    paper_title,
    value_text,
    varying_keys,
)
from rcl.reporting.pooling import Benchmark, Cell, Ratio, Row, grouped
from rcl.reporting.ranking import contests
from rcl.reporting.runs import RATIO
from rcl.reporting.tables import entries
from rcl.reporting.tables.cost import mean_cost
from rcl.reporting.tables.table import Column, Entry, Table

Place = tuple[str, Benchmark, Ratio]
PERCENT = Unit(100, 2)
# A layout's word for a column, and its metric. The first two are shown for several streams.
SINGLE_LABEL = {
    **{"avg": "average_incremental", "last": "class_il", "forgetting": "forgetting"},
    **{"many": "many_shot", "medium": "medium_shot", "few": "few_shot", "parameters": "parameters"},
}
MULTI_LABEL = {
    **{"avg": "average_map", "last": "map", "cf1": "cf1", "of1": "of1"},
    **{"forgetting": "forgetting", "parameters": "parameters"},
}
MEANINGS = {
    "average_incremental": "Avg is the mean accuracy over all steps",
    "average_by_task": "Avg by task is the mean over all steps of the tasks' mean accuracy",
    "class_il": "Last is the accuracy after the last step",
    "average_map": "Avg mAP is the mean over all steps",
    "many_shot": "Many covers the classes with over 100 training images",
    "medium_shot": "Medium covers the classes with 20 to 100 images",
    "few_shot": "Few covers the classes with under 20 images",
}


class Line(NamedTuple):
    backbone: str
    budget: Budget
    label: str


def paper_tables(benchmarks: Sequence[Benchmark], layout: Layout) -> Iterator[Table]:
    """One for each label type. The benchmarks have been arranged by the layout."""
    scores = {name for each in benchmarks for run in each.finished for name in run.scores}
    for column in layout.columns:
        known = sorted({*SINGLE_LABEL, *MULTI_LABEL, *scores})
        check_choice(f"In {layout.file}, the column", column, known)
    by_type = grouped(layout.places(benchmarks), lambda place: place[1].multi_label)
    for multi_label, places in sorted(by_type.items()):
        words = MULTI_LABEL if multi_label else SINGLE_LABEL
        usual = list(words) if len(places) == 1 else list(words)[:2]
        name = "paper" + "-multi-label" * (multi_label and len(by_type) > 1)
        yield paper_table(name, places, layout.columns or usual, layout)


def metric_of(word: str, benchmark: Benchmark) -> str:
    if word == "avg" and benchmark.settings.get("protocol") == "ltcil":
        return "average_by_task"  # which is that benchmark's own score
    return (MULTI_LABEL if benchmark.multi_label else SINGLE_LABEL).get(word, word)


def line_of(row: Row) -> Line:
    return Line(row.backbone, row.budget, row.label)


def paper_table(name: str, places: list[Place], words: Sequence[str], layout: Layout) -> Table:
    rows = [row for _, benchmark, _ in places for row in benchmark.rows]
    by_backbone = grouped(dict.fromkeys(map(line_of, rows)), lambda line: line.backbone)
    lines = [line for block in by_backbone.values() for line in block]
    cells = [row.cells[ratio] for _, benchmark, ratio in places for row in benchmark.rows]
    seeds = Counter(len(cell.finished) for cell in cells if cell.finished)
    usual = seeds.most_common(1)[0][0]

    columns, body = [Column("Method")], [[Entry(line.label)] for line in lines]
    if len(by_backbone) > 1:
        columns.insert(0, Column("Backbone"))
        body = [[Entry(line.backbone), Entry(line.label)] for line in lines]
    if len({line.budget for line in lines}) > 1:
        columns.append(Column("Buffer"))
        for own, line in zip(body, lines, strict=True):
            own.append(Entry(buffer_name(line.budget)))
    shown = []
    for title, (_, benchmark, ratio) in zip(titles(places), places, strict=True):
        by_line = {line_of(row): row for row in benchmark.rows}
        for metric in (metric_of(word, benchmark) for word in words):
            best = [row for c in contests(benchmark, metric) if c.ratio == ratio for row in c.best]
            chosen = [by_line.get(key) for key in lines]
            column = [
                entry_of(row.cells[ratio], metric, usual, best=row in best) if row else Entry("-")
                for row in chosen
            ]
            if layout.columns or any(
                entry.values and entry.values[0] is not None for entry in column
            ):
                columns.append(entries.score_column(paper_title(metric), title))
                shown.append(metric)
                for own, entry in zip(body, column, strict=True):
                    own.append(entry)

    spread = f"Mean ± standard deviation over {usual} seeds" if usual > 1 else "One seed"
    exceptions = ", except where brackets give another number" * (len(seeds) > 1)
    caption = f"{layout.caption or description(places, shown)} {spread}{exceptions}."
    in_blocks, notes = len(by_backbone) > 1, entries.mark_notes(body)
    caption += " Bold is the best with each backbone." * in_blocks
    return Table(name, "Table for a paper", caption, columns, body, notes, in_blocks)


def entry_of(cell: Cell, metric: str, usual_seeds: int, *, best: bool) -> Entry:
    if metric == "parameters":
        count = mean_cost(cell, metric)
        return entries.number_entry(count and count / 1e6, ".2f")
    entry = entries.score_entry(cell.estimate(metric), PERCENT, cell, best=best)
    return replace(entry, text=entry.text.removesuffix(f" ({usual_seeds})"))


def data_set_name(benchmark: Benchmark) -> str:
    settings = benchmark.settings
    if path := settings.get("dataset.path"):
        return PurePath(str(path)).stem
    name: str = settings["dataset.name"]
    return DATA_SETS.get(name, name)


def titles(places: Sequence[Place]) -> list[str]:
    """Unless the layout names a stream, the values that set it apart from the others do."""
    settings = [benchmark.settings | {RATIO: ratio} for _, benchmark, ratio in places]
    keys = [key for key in varying_keys(settings) if not key.endswith("_target_")]

    def words(benchmark: Benchmark, own: dict[str, object]) -> Iterator[str]:
        for key in (key for key in keys if own.get(key) is not None):
            if key in ("dataset.name", "dataset.path"):
                yield data_set_name(benchmark)
            elif isinstance(own[key], str):
                yield str(own[key])
            else:
                word = "ratio" if key == RATIO else key.rpartition(".")[2]
                yield f"{word} {value_text(own[key])}"

    return [
        name or ", ".join(dict.fromkeys(words(benchmark, own)))
        for (name, benchmark, _), own in zip(places, settings, strict=True)
    ]


def description(places: Sequence[Place], metrics: Sequence[str]) -> str:
    names = " and ".join(dict.fromkeys(data_set_name(benchmark) for _, benchmark, _ in places))
    ratios, tasks = (
        {ratio for *_, ratio in places},
        {len(b.finished[0].tasks) for _, b, _ in places},
    )
    text = f"Results on {names}"
    if len(ratios) == 1 and (ratio := ratios.pop()) not in (None, 1):
        text += f" at an imbalance ratio of {ratio}"
    if len(tasks) == 1:
        text += f" in {counted(tasks.pop(), 'task')}"
    if all(benchmark.settings.get("split") == "val" for _, benchmark, _ in places):
        text += ", on validation images"
    meanings = [MEANINGS[metric] for metric in dict.fromkeys(metrics) if metric in MEANINGS]
    return " ".join([f"{text}, in percent.", *(f"{meaning}." for meaning in meanings)])
