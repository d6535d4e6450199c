"""Our cells beside the published ones of the field's three tables."""

from rcl.record.formatting import Unit
from rcl.reporting.naming import paper_title
from rcl.reporting.pooling import Benchmark, Cell, grouped
from rcl.reporting.published.field import FieldCell, cells_for, departures, table_of
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

PERCENT, SECOND_HAND = Unit(100, 2), "¶"
BLANK = Entry("-")


def field_table(benchmark: Benchmark) -> Table:
    name, title = f"{benchmark.name}-field", "Beside the field's published figures"
    table, cells = table_of(benchmark), cells_for(benchmark)
    if not (table and cells):
        return Table(name, title, "", [], [])
    metrics = list(dict.fromkeys(cell.metric for cell in cells))
    finished = [row for row in benchmark.rows if row.cells[table.ratio].finished]
    by_departures = grouped(finished, departures)
    ours = {(r.strategy, r.settings.get("backbone.name")): r for r in by_departures.pop("", [])}

    def line(method: str, backbone: str, own: Cell | None, printed: list[FieldCell]) -> list[Entry]:
        scores = []
        for metric in metrics:
            scores.append(entries.score_entry(own.estimate(metric), PERCENT, own) if own else BLANK)
            scores.append(next((published(c) for c in printed if c.metric == metric), BLANK))
        return [Entry(backbone), Entry(method), *scores]

    body = []
    for (method, backbone), printed in grouped(cells, lambda c: (c.method, c.backbone)).items():
        row = ours.pop((printed[0].strategy, backbone), None)
        body.append(line(method, backbone, row.cells[table.ratio] if row else None, printed))
    body += [line(r.label, str(of), r.cells[table.ratio], []) for (_, of), r in ours.items()]
    body.sort(key=lambda each: each[0].text)

    columns = [Column("Backbone"), Column("Method")]
    for group in map(paper_title, metrics):
        columns.append(entries.score_column("Ours", group))
        columns.append(Column("Published", "number", group, ("mean", "source")))
    notes = entries.mark_notes(body)
    notes += [f"{SECOND_HAND} Second-hand: not read in the method's own paper.", table.departures]
    for settings, rows in by_departures.items():
        notes.append(f"Not comparable, having {settings}: {', '.join(r.label for r in rows)}.")
    caption = (
        f"Measured on {benchmark.title}, in percent, beside the figures in {table.source}. "
        "Ours: mean ± standard deviation (seeds)."
    )
    return Table(name, title, caption, columns, body, notes, in_blocks=True)


def published(cell: FieldCell) -> Entry:
    values = (float(cell.mean), "second-hand" if cell.second_hand else "the authors'")
    return Entry(cell.mean, values, SECOND_HAND * bool(cell.second_hand))
