"""Tables as Markdown and CSV, and the whole report as one page."""

import base64
import csv
import io
import re
from itertools import zip_longest
from typing import Any

from rcl.base.pages import page_templates
from rcl.base.wording import as_text, printable_lines
from rcl.reporting.tables.table import Column, Entry, Table

# An underscore within a word is no emphasis, so snake_case stays readable.
SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])")
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escaped(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", printable_lines(" ".join(text.split()))).translate(ENTITIES)


def cell(entry: Entry, column: Column) -> str:
    if column.kind == "code":  # a command must survive being copied from the source too
        fence = "`" * (1 + max(map(len, re.findall("`+", entry.text)), default=0))
        return " ".join([fence, *entry.text.replace("|", r"\|").splitlines(), fence])
    text = escaped(entry.text)
    return (f"**{text}**" if entry.best else text) + escaped(entry.marks)


def as_markdown(table: Table) -> str:
    lines = [
        [escaped(title) for title in table.header],
        ["---:" if column.kind == "number" else "---" for column in table.columns],
        *(list(map(cell, line, table.columns)) for line in table.body),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([escaped(table.caption), grid, *map(escaped, table.notes)]) + "\n"


def as_page(**content: Any) -> str:
    templates = page_templates(__package__)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("page.html").render(content)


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
