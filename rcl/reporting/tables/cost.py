"""Time and memory beside the score, compared only under equal conditions."""

from rcl.base.wording import counted
from rcl.record.formatting import unit_of
from rcl.reporting.estimates import estimate
from rcl.reporting.naming import metric_title
from rcl.reporting.pooling import Benchmark, Cell, grouped
from rcl.reporting.runs import Run
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

MEMORY = {"peak_memory_bytes": "Peak", "buffer_bytes": "Buffer", "extra_state_bytes": "Other state"}
MEGABYTE = 1e6


def conditions_of(run: Run) -> str:
    used = run.result["environment"]
    words = [
        f"{used.get('device_name')} ({str(used.get('device')).partition(':')[0]})",
        str(used.get("precision")),
        f"threads={used.get('threads')}",
        "graph" if used.get("graph") else "no graph",
        "compiled" * bool(used.get("compile")),
        f"jobs_per_device={used.get('jobs_on_device') or 1}",
    ]
    return ", ".join(filter(None, words))


def setup_of(run: Run) -> str:
    """Records from before `reused_steps` existed timed the steps without the task hooks."""
    has_hooks = "reused_steps" in (run.result.get("cost") or {})
    return conditions_of(run) + ", timed without the task hooks" * (not has_hooks)


def mean_cost(cell: Cell, key: str) -> float | None:
    cost = estimate((run.result.get("cost") or {}).get(key) for run in cell.runs)
    return cost.mean if cost else None


def cost_table(benchmark: Benchmark) -> Table:
    metric, multi_label = benchmark.headline, benchmark.multi_label
    unit, setups = (
        unit_of(metric, multi_label=multi_label),
        grouped(benchmark.finished, setup_of),
    )
    body, notes = [], []
    for number, setup in enumerate(sorted(setups), start=1):
        notes.append(f"Setup {number}: {setup}; {counted(len(setups[setup]), 'run')}.")
        members = set(setups[setup])
        for ratio in benchmark.ratios:
            cells = {
                row: Cell(runs)
                for row in benchmark.rows
                if (runs := [run for run in row.cells[ratio].runs if run in members])
            }
            times = {row: mean_cost(cell, "train_seconds") for row, cell in cells.items()}
            timed = list(filter(None, times.values()))
            for row, cell in cells.items():
                seconds, sizes = times[row], [mean_cost(cell, key) for key in MEMORY]
                relative = seconds / min(timed) if seconds and len(timed) > 1 else None
                line = [Entry(str(number)), entries.ratio_entry(ratio), *entries.row_entries(row)]
                line.append(entries.score_entry(cell.estimate(metric), unit, cell))
                line += [
                    entries.number_entry(seconds, ".1f"),
                    entries.number_entry(relative, ".2f"),
                ]
                line += [entries.number_entry(size and size / MEGABYTE, ".2f") for size in sizes]
                parameters = mean_cost(cell, "parameters")
                line.append(entries.number_entry(parameters and parameters / 1e6, ".2f"))
                body.append(line)
    columns = [Column("Setup"), entries.RATIO_COLUMN, *entries.ROW_COLUMNS]
    columns.append(entries.score_column(metric_title(metric, multi_label=multi_label)))
    columns += [Column(title, "number", "Training") for title in ("Seconds", "Over fastest")]
    columns += [Column(title, "number", "Memory (MB)") for title in MEMORY.values()]
    columns.append(Column("Parameters (M)", "number"))
    caption = (
        f"Mean cost on {benchmark.title}. Times cover the steps and the task hooks, and are "
        "compared only within one setup and ratio. On a CPU the peak is the process's, which "
        "in a sweep includes its earlier jobs."
    )
    if multi_label:
        caption += f" Always answering yes gives an F1 of {entries.floor_entry(benchmark)}."
    if sharing := sum(bool(mean_cost(Cell([r]), "reused_steps")) for r in benchmark.finished):
        notes.append(
            f"{counted(sharing, 'run')} reused another's first task. Its time counts for each."
        )
    notes += entries.mark_notes(body)
    name = f"{benchmark.name}-cost"
    table = Table(name, "Time and memory", caption, columns, body, notes, in_blocks=True)
    return table.without_blank_columns()
