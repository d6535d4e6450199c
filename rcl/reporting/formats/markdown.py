"""A table as GitHub's Markdown."""

import re

from rcl.base.terminal_text import printable
from rcl.reporting.tables.table import Column, Entry, Table

# An underscore within a word is no emphasis, so snake_case stays readable.
SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])")
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escaped(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", printable(" ".join(text.split()))).translate(ENTITIES)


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
