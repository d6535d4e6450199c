"""A table as CSV, with each number in a column of its own."""

import csv
import io
from itertools import zip_longest

from rcl.base.spreadsheet_text import as_text
from rcl.reporting.tables.table import Column, Entry, Table


def field(value: str | float | None) -> str:
    if isinstance(value, str):
        return as_text(value)
    return "" if value is None else f"{value:.10g}"


def fields_of(entry: Entry, column: Column) -> list[str]:
    if not column.fields:
        return [field(entry.values[0] if entry.values else entry.text)]
    return [field(value) for _, value in zip_longest(column.fields, entry.values)]


def as_csv(table: Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        field(f"{column.full_title} {name}".strip())
        for column in table.columns
        for name in column.fields or [""]
    )
    for line in table.body:
        writer.writerow(part for parts in map(fields_of, line, table.columns) for part in parts)
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # or Excel misreads every accent
