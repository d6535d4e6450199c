"""Lists in a table's cells, as JSON, Python, NumPy, R and databases print them."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress

BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((.*)\)", re.DOTALL)
OPENING = re.compile(r"""(c?\(|[\[{])[\[{\s]*['"]""")  # of a list of quoted names
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
# Where annotation tools put the names, in an object that also holds boxes and the like.
LABEL_KEY = re.compile(r"choices?|\w*labels?|tags?|class(es)?|categor(y|ies)")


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
