"""The papers' layouts: buffer and method down, imbalance ratio and metric across."""

from collections.abc import Sequence

from rcl.record.formatting import SHOT_LABELS, unit_of
from rcl.reporting.naming import metric_title
from rcl.reporting.pooling import Benchmark, Ratio, Row, grouped
from rcl.reporting.ranking import Contest, contests
from rcl.reporting.tables import entries
from rcl.reporting.tables.published import comparability
from rcl.reporting.tables.settings import differences_text, shared_text
from rcl.reporting.tables.table import Entry, Table

BOLD_LEGEND = (
    "Bold is the best at each buffer size, among the methods with that buffer or none "
    "and one backbone, joint training aside."
)
AVERAGES = ("average_incremental", "average_by_task")
# A table's file, title and metrics. The first is the main one.
SINGLE_LABEL = [
    ("accuracy", "Final accuracy (%)", ["class_il", "task_il"]),
    ("bwt", "Backward transfer (Class-IL, points)", ["bwt"]),
    ("thirds", "Accuracy on the head, middle and tail classes (%)", ["head", "middle", "tail"]),
    ("incremental", "Average accuracy and forgetting (%)", [*AVERAGES, "forgetting"]),
    ("shots", "Accuracy by the classes' training images (%)", list(SHOT_LABELS)),
]
MULTI_LABEL = [
    ("f1", "Final F1, forgetting and relative gap", ["f1", "forgetting", "relative_gap"]),
    ("auroc", "AUROC and average precision", ["auroc", "ap"]),
    ("map", "mAP, CF1 and OF1", ["average_map", "map", "cf1", "of1"]),
]


def score_tables(benchmark: Benchmark) -> list[Table]:
    layouts = MULTI_LABEL if benchmark.multi_label else SINGLE_LABEL
    main, *others = (score_table(benchmark, *layout) for layout in layouts)
    main.caption += f" {shared_text(benchmark)} {comparability(benchmark)}"
    main.notes += cautions(benchmark)
    return [main, *others]


def score_table(benchmark: Benchmark, name: str, title: str, metrics: Sequence[str]) -> Table:
    multi_label = benchmark.multi_label
    places = [(ratio, metric) for ratio in benchmark.ratios for metric in metrics]
    results = [contest for metric in metrics for contest in contests(benchmark, metric)]
    columns = entries.ROW_COLUMNS + [
        entries.score_column(
            metric_title(metric, multi_label=multi_label), f"Ratio {ratio}" if ratio else ""
        )
        for ratio, metric in places
    ]
    body = [
        entries.row_entries(row)
        + [ranked_entry(row, *place, results, multi_label=multi_label) for place in places]
        for row in benchmark.rows
    ]
    if "f1" in metrics:
        floors = [
            entries.floor_entry(benchmark) if metric == "f1" else Entry("") for _, metric in places
        ]
        body.insert(0, [Entry("none"), Entry("Always yes", ("Always yes", "")), *floors])
    sentences = [f"{title} on {benchmark.title}.", entries.CELL_LEGEND]
    sentences += [BOLD_LEGEND * bool(results), differences_text(benchmark)]
    caption, notes = " ".join(filter(None, sentences)), entries.mark_notes(body)
    return Table(f"{benchmark.name}-{name}", title, caption, columns, body, notes, in_blocks=True)


def ranked_entry(
    row: Row, ratio: Ratio, metric: str, results: Sequence[Contest], *, multi_label: bool
) -> Entry:
    won = [c for c in results if (c.ratio, c.metric) == (ratio, metric) and row in c.best]
    clear = bool(won) and all(contest.is_clear for contest in won)
    cell, unit = row.cells[ratio], unit_of(metric, multi_label=multi_label)
    return entries.score_entry(cell.estimate(metric), unit, cell, best=bool(won), clear=clear)


def cautions(benchmark: Benchmark) -> list[str]:
    finished, notes = benchmark.finished, []
    learners = [run for row in benchmark.rows if not row.is_upper_bound for run in row.runs]
    if benchmark.multi_label and any(r.result and "relative_gap" not in r.scores for r in learners):
        notes.append("A relative gap needs a strategy=joint run with the same seed and backbone.")
    for ratio in benchmark.ratios:
        data = {run.data for row in benchmark.rows for run in row.cells[ratio].finished}
        if seeds := [s for s, of in grouped(sorted(data), lambda d: d[0]).items() if len(of) > 1]:
            where = f"seed {', '.join(map(str, seeds))}" + (f" and ratio {ratio}" if ratio else "")
            notes.append(f"At {where} the rows met different data, and those are not paired.")
    if (
        len({frozenset(name for task in run.tasks for name in task["classes"]) for run in finished})
        > 1
    ):
        notes.append("The data changed between these runs: they do not all have the same classes.")
    if any("left out" in note for run in finished for note in run.result.get("notes") or []):
        notes.append("Some scores are undefined and left out of the means: see the runs' notes.")
    if warned := sum(bool(run.result.get("warnings")) for run in finished):
        notes.append(f"There are warnings in {warned} of {len(finished)} runs: see their table.")
    methods = grouped(benchmark.rows, lambda row: (row.strategy, row.budget, row.hidden))
    if benchmark.settings.get("split") == "test" and len(methods) < len(benchmark.rows):
        notes.append("Choosing settings by these rows would leak the test set. Tune on split=val.")
    return notes
