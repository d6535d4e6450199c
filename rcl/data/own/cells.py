"""Read a table's labels: from one column of names, or from a column for each class."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from rcl.base.errors import UserError
from rcl.base.wording import some
from rcl.data.own.columns import BOOKKEEPING, TableFormat, named_column
from rcl.data.own.listing import clean_name, without_zero_fraction
from rcl.data.own.sheet import Row, Sheet, column_key

JOINERS = ("|", ";")
SPACE = "space"  # as dataset.label_separator, since a shell makes the character hard to give
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f]")
MARKS = {
    **dict.fromkeys(["1", "true", "yes", "y"], "positive"),
    **dict.fromkeys(["0", "-0", "false", "no", "n"], "negative"),
    **dict.fromkeys(["", "na", "n/a", "#n/a", "nan", "null"], "blank"),
    "-1": "uncertain",
}
NAME_THE_COLUMNS = (
    "Name the labels' column with dataset.label_column, or the classes' with dataset.class_columns."
)
Names = tuple[str, ...]
BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((.*)\)", re.DOTALL)
OPENING = re.compile(r"""(c?\(|[\[{])[\[{\s]*['"]""")  # of a list of quoted names
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
# Where annotation tools put the names, in an object that also holds boxes and the like.
LABEL_KEY = re.compile(r"choices?|\w*labels?|tags?|class(es)?|categor(y|ies)")


class TableLabels(NamedTuple):
    rows: list[tuple[Names, Names]]  # each row's positive and unknown classes
    class_names: list[str]
    multi_label: bool
    columns: list[int]
    reading: str  # for the user


def named_labels(sheet: Sheet, place: int, form: TableFormat, multi: bool | None) -> TableLabels:
    """`multi` is None where the cells decide."""
    cells = {row.cells[place]: row for row in reversed(sheet.rows)}  # each with its first row
    title = sheet.header.cells[place]
    if holds_lists(cells, quoted_only=multi is False):
        parts = listed_names(sheet, cells)
        is_joined, reading = any(len(p) != 1 for p in parts.values()), f"{title} as lists of labels"
    else:
        joiner = joiner_in(sheet, cells, form, multi)
        parts = {cell: split_cell(cell, joiner, form) for cell in cells}
        is_joined = joiner is not None
        named = "spaces" if joiner == " " else joiner
        reading = f"{title} as labels joined by {named}" if joiner else f"{title} as the label"
    for cell, row in cells.items():
        if any(map(CONTROL_CHARACTER.search, parts[cell])):
            raise sheet.fault(row, f"the label {cell[:40]!r} holds a line break or a control code")
    multi_label = is_joined if multi is None else multi
    nothing = {"", clean_name(form.no_label or "").casefold()} if multi_label else {""}

    def classes_in(cell: str) -> Names:
        names = map(clean_name, parts[cell])
        return tuple(sorted({name for name in names if name.casefold() not in nothing}))

    labels = {cell: (classes_in(cell), ()) for cell in cells}
    if multi_label and any(any(parts[cell]) and not labels[cell][0] for cell in cells):
        reading += f" ({form.no_label} means none)"
    class_names = sorted({name for names, _ in labels.values() for name in names})
    rows = [labels[row.cells[place]] for row in sheet.rows]
    return TableLabels([*rows], class_names, multi_label, [place], reading)


def split_cell(cell: str, joiner: str | None, form: TableFormat) -> list[str]:
    is_whole = not joiner or cell.casefold() == (form.no_label or "").casefold()
    return [cell] if is_whole else cell.split(joiner)


def joiner_in(
    sheet: Sheet, cells: dict[str, Row], form: TableFormat, multi: bool | None
) -> str | None:
    if form.label_separator is not None or form.label_type == "single_label":
        return " " if form.label_separator == SPACE else form.label_separator
    used = {j: (cell, row) for j in (*JOINERS, ",") for cell, row in cells.items() if j in cell}
    joiner = next((j for j in JOINERS if j in used), None)
    if joiner is None and "," in used and multi is not False:
        cell, row = used[","]
        raise sheet.fault(
            row,
            f"'{cell}' may be one class or several",
            "Give dataset.label_separator=, for several, or dataset.label_type=single_label.",
        )
    if joiner is None and multi is not False and (spaced := joined_by_spaces(cells)):
        if multi:
            return " "
        raise sheet.fault(
            cells[spaced],
            f"'{spaced}' may be one class or several",
            f"Give dataset.label_separator={SPACE} for several, "
            "or dataset.label_type=single_label.",
        )
    return joiner


def joined_by_spaces(cells: Collection[str]) -> str | None:
    """Such a cell, if most cells of several words combine words that other cells have too.

    Names such as hot dog have a word of their own, and red shirt is never part of another cell.
    """
    words = {frozenset(cell.split()): cell for cell in cells if cell}
    uses = Counter(word for own in words for word in own)
    several = [own for own in words if len(own) > 1]
    combined = [own for own in several if all(uses[word] > 1 for word in own)]
    if 2 * len(combined) <= len(several):
        return None
    return next((words[own] for own in combined if any(own - {w} in words for w in own)), None)


def listed_names(sheet: Sheet, cells: dict[str, Row]) -> dict[str, list[str]]:
    parts = {}
    for cell, row in sorted(cells.items(), key=lambda item: item[1].line):
        if (names := names_in(cell)) is None:
            remedy = 'Write it as cat|dog or ["cat", "dog"], or give another dataset.label_column.'
            raise sheet.fault(row, f"{cell[:60]!r} is no list of class names", remedy)
        marks = [*map(mark, names)]
        if {*marks} <= {"positive", "negative", "uncertain"} and len({*marks}) < len(marks):
            remedy = "Give each class a column of its own, or write the names as in cat|dog."
            raise sheet.fault(row, f"{cell[:60]!r} holds marks, and names no class", remedy)
        parts[cell] = names
    return parts


def class_places(sheet: Sheet, taken: Collection[int], form: TableFormat) -> list[int]:
    """The columns that each hold a class's marks."""
    return [named_column(sheet, name, "class_columns") for name in form.class_columns or []] or [
        place
        for place, name in enumerate(sheet.header.cells)
        if name
        and place not in taken
        and not BOOKKEEPING.fullmatch(column_key(name))
        and holds_marks(sheet, place)
    ]


def no_labels(sheet: Sheet) -> UserError:
    return sheet.fault(
        sheet.header,
        f"none of {some([*filter(None, sheet.header.cells)])} is known to hold labels",
        NAME_THE_COLUMNS,
    )


def marked_labels(
    sheet: Sheet, taken: Collection[int], form: TableFormat, multi: bool | None
) -> TableLabels:
    if not (places := class_places(sheet, taken, form)):
        raise no_labels(sheet)
    columns = sorted((clean_name(sheet.header.cells[place]), place) for place in {*places})
    class_names = [name for name, _ in columns]
    if twice := [name for name, count in Counter(class_names).items() if count > 1]:
        raise sheet.fault(sheet.header, f"several columns are named {some(twice)}", "Keep one.")
    meanings = {"blank": form.blank, "uncertain": form.uncertain}
    if multi is False:  # one class rules out the others
        meanings["blank"] = "negative"
    read: dict[Names, tuple[Names, Names]] = {}  # most rows repeat another's cells
    rows = []
    for row in sheet.rows:
        if (cells := tuple(row.cells[place] for _, place in columns)) not in read:
            by_state: dict[str, list[str]] = {"positive": [], "negative": [], "unknown": []}
            for name, cell in zip(class_names, cells, strict=True):
                if (state := mark(cell)) is None:
                    raise sheet.fault(
                        row,
                        f"column {name} holds '{cell}', and not 1, 0, -1 or a blank",
                        f"Correct it, if that is a class. The columns are "
                        f"{some([*filter(None, sheet.header.cells)])}. {NAME_THE_COLUMNS}",
                    )
                by_state[meanings.get(state, state)].append(name)
            read[cells] = (tuple(by_state["positive"]), tuple(by_state["unknown"]))
        rows.append(read[cells])
    reading = f"{some(class_names)} as classes"
    reading += f" (a blank is {meanings['blank']}, -1 is {meanings['uncertain']})"
    return TableLabels(rows, class_names, multi is not False, places, reading)


def mark(cell: str) -> str | None:
    text = re.sub(r"(?<=\d)[.,]0+$", "", cell.lower().replace("\N{MINUS SIGN}", "-"))
    if text not in MARKS and "e" in text:
        with suppress(ValueError):  # NumPy saves 1 as 1.000e+00
            text = without_zero_fraction(str(float(text)))
    return MARKS.get(text)


def holds_marks(sheet: Sheet, place: int) -> bool:
    """Most cells suffice, so that a slip in one is told and does not drop the class."""
    marks: Counter[str | None] = Counter()
    for cell, count in Counter(row.cells[place] for row in sheet.rows).items():
        marks[mark(cell)] += count
    return marks.total() - marks["blank"] > 2 * marks[None]


def holds_lists(cells: Collection[str], *, quoted_only: bool) -> bool:
    """One class may well be called [unknown], so brackets alone do not decide."""
    insides = [inside_of(cell) for cell in cells if cell]
    if any(map(OPENING.match, cells)):
        return True
    return not quoted_only and (
        None not in insides or any(inside == "" or "," in (inside or "") for inside in insides)
    )


def inside_of(cell: str) -> str | None:
    found = BRACKETED.fullmatch(cell)
    return found[found.lastindex or 0].strip() if found else None


def names_in(cell: str) -> list[str] | None:
    """A cell without brackets is one name. None: it holds something else than names."""
    if (inside := inside_of(cell)) is None:
        return None if OPENING.match(cell) else [cell]
    with suppress(ValueError, RecursionError):
        if '"' in inside:
            return names_of(json.loads(cell))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if not QUOTED.sub("", inside).strip(", \n"):  # NumPy prints no commas
            return [ast.literal_eval(name) for name in QUOTED.findall(inside)]
        if OPENING.match(cell) and re.search(r"[:\[]", QUOTED.sub("", inside)):
            return names_of(ast.literal_eval(cell))
    if re.search(r"[\[\]{}]|['\"]\s*:", inside):
        return None
    separator = None if re.fullmatch(r"[\d\s.]+", inside) else ","
    return [name.strip().strip("'\"") for name in inside.split(separator)]


def names_of(value: object) -> list[str] | None:
    if isinstance(value, str | int) and not isinstance(value, bool):
        return [str(value)]
    if isinstance(value, dict):
        value = [part for key, part in value.items() if LABEL_KEY.fullmatch(str(key).lower())]
        if len(value) != 1:
            return None
    if not isinstance(value, list | tuple):
        return None
    parts = [names_of(part) for part in value]
    return None if None in parts else [name for part in parts for name in part or ()]
