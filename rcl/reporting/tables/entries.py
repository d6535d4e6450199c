"""The columns, entries and marks that several tables share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rcl.record.formatting import Unit, unit_of
from rcl.record.provenance import code_change_note
from rcl.reporting.estimates import Estimate, estimate
from rcl.reporting.naming import buffer_name, ratio_name
from rcl.reporting.pooling import Benchmark, Cell, Ratio, Row
from rcl.reporting.tables.table import Column, Entry

ROW_COLUMNS = [Column("Buffer"), Column("Method", fields=("", "strategy"))]
RATIO_COLUMN = Column("Ratio")
FLOOR = "always_yes_f1"
CELL_LEGEND = "Mean ± standard deviation (seeds)."
CLEAR_LEAD, MIXED_CODE, MIXED_PRECISION, INCOMPLETE = "*", "†", "‡", "§"
MARKS = {
    CLEAR_LEAD: "leads the next best by more than noise",
    MIXED_CODE: "its seeds ran on different code",
    MIXED_PRECISION: "its seeds ran in different precisions",
    INCOMPLETE: "some of its planned seeds are missing or failed",
}


def row_entries(row: Row) -> list[Entry]:
    return [Entry(buffer_name(row.budget)), Entry(row.label, (row.label, row.strategy))]


def ratio_entry(ratio: Ratio) -> Entry:
    return Entry(ratio_name(ratio), (ratio,))


def score_column(title: str, group: str = "") -> Column:
    return Column(title, "number", group, fields=("mean", "sd", "seeds", "note"))


def number_entry(number: float | None, style: str = "") -> Entry:
    return Entry("-", (None,)) if number is None else Entry(format(number, style), (number,))


def scaled_entry(score: float | None, unit: Unit, *, signed: bool = False) -> Entry:
    if score is None:
        return number_entry(None)
    return Entry(unit.text(score, signed=signed), (unit.scale * score,))


def score_entry(
    score: Estimate | None, unit: Unit, cell: Cell, *, best: bool = False, clear: bool = False
) -> Entry:
    if score is None:
        absence = "-" if cell.finished else absence_of(cell)
        return Entry(absence, (None, None, 0, "undefined" if cell.finished else absence))
    mean, deviation, seeds = score
    marks = CLEAR_LEAD * clear + marks_of(cell)
    note = "; ".join(["best"] * best + [MARKS[mark] for mark in marks])
    spread = "" if deviation is None else f" ± {unit.text(deviation)}"
    values = (unit.scale * mean, deviation and unit.scale * deviation, seeds, note)
    return Entry(f"{unit.text(mean)}{spread} ({seeds})", values, marks, best)


def floor_entry(benchmark: Benchmark) -> Entry:
    """The floor belongs to the data, so each seed counts once however many methods met it."""
    floors = {run.data: run.scores.get(FLOOR) for run in benchmark.finished}
    return score_entry(estimate(floors.values()), unit_of(FLOOR, multi_label=True), Cell())


def absence_of(cell: Cell) -> str:
    statuses = Counter(run.status for run in cell.runs)
    return next((s for s in ("failed", "damaged", "unfinished") if statuses[s]), "missing")


def marks_of(cell: Cell) -> str:
    def is_mixed(key: str) -> bool:
        return len({run.result["environment"].get(key) for run in cell.finished}) > 1

    changed_midway = code_change_note("the checkpoint")
    resumed = any(changed_midway in (run.result.get("notes") or []) for run in cell.finished)
    return (
        MIXED_CODE * (is_mixed("code_hash") or resumed)
        + MIXED_PRECISION * is_mixed("precision")
        + INCOMPLETE * (len(cell.finished) < len(cell.runs))
    )


def mark_notes(body: Iterable[Sequence[Entry]]) -> list[str]:
    used = {mark for line in body for entry in line for mark in entry.marks}
    return [f"{mark} {meaning.capitalize()}." for mark, meaning in MARKS.items() if mark in used]
