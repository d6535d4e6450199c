"""A table in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from rcl.base.wording import printable_lines
from rcl.reporting.tables.table import Table

UNLIMITED = 10_000


def plain(text: str, style: str = "") -> Text:
    return Text(printable_lines(text), style)


def print_table(table: Table, console: Console) -> None:
    """A table that is wider than the terminal prints one group of columns after another."""
    parts: list[Sequence[int]] = [range(len(table.columns))]
    if console.is_terminal and table.groups and width_of(grid(table, parts[0])) > console.width:
        places = list(enumerate(table.columns))
        groups = dict.fromkeys(column.group for column in table.columns if column.group)
        parts = [[at for at, column in places if column.group in ("", group)] for group in groups]
    console.print(plain(table.caption), soft_wrap=not console.is_terminal)
    for part in parts:
        shown = grid(table, part)
        # A pipe has no width to keep to, and a folded number is hard to read.
        shown.width = None if console.is_terminal else width_of(shown)
        console.print(shown, crop=False)
    for note in table.notes:
        console.print(plain(note), soft_wrap=True)  # it may hold something to copy


def width_of(shown: Grid) -> int:
    return Console(width=UNLIMITED).measure(shown).maximum


def grid(table: Table, places: Sequence[int]) -> Grid:
    shown = Grid(box=box.HORIZONTALS, pad_edge=False, padding=(0, 1, 0, 0))
    for column in (table.columns[place] for place in places):
        title = plain(f"{column.group}\n{column.title}".strip())
        shown.add_column(
            title, justify="right" if column.kind == "number" else "left", overflow="fold"
        )
    for block in table.blocks:
        for line in block:
            shown.add_row(*(plain(str(line[at]), "bold" * line[at].best) for at in places))
        shown.add_section()
    return shown
