"""Labels as scikit-learn passes them, which a ledger keeps by name."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcl.base.errors import UserError
from rcl.classifier.ledger import Ledger
from rcl.classifier.lessons import Lesson
from rcl.data.own.listing import Entry, clean_name, without_zero_fraction
from rcl.data.sources import Sources

LISTS = (list, tuple, set, frozenset)


def lesson_of(ledger: Ledger, images: Sources, y: Any, groups: Any, source: str) -> Lesson:
    """The ledger notes each class's value in Python, so that `predict` can give it back."""
    if y is None:
        raise UserError("The classifier needs labels. Give y.")
    columns = getattr(y, "columns", None)
    y = y.toarray() if hasattr(y, "toarray") else y
    rows = list(y.to_numpy() if hasattr(y, "iloc") else y)
    groups = [""] * len(rows) if groups is None else names_of(groups)
    if not len(images) or not len(images) == len(rows) == len(groups):
        raise UserError(
            f"There are {len(images):,} images, {len(rows):,} labels and {len(groups):,} groups. "
            "Give some images, and one of each for every image."
        )
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    is_listed = all(isinstance(row, LISTS) for row in rows)
    if is_listed and not ledger.multi_label and all(len(row) == 1 for row in rows):
        rows, is_listed = [next(iter(row)) for row in rows], False
    unknown: list[tuple[str, ...]] = [()] * len(rows)
    positive: list[tuple[str, ...]]
    if not is_listed:
        values, positive = rows, [(name,) for name in names_of(rows)]
    elif (marks := marks_in(rows)) is None:
        values = [value for row in rows for value in row]
        positive = [tuple(names_of(row)) for row in rows]
    else:
        values = [*range(marks.shape[1])] if columns is None else list(columns)
        names = names_of(values)
        positive = [tuple(compress(names, row)) for row in (marks == 1).tolist()]
        unknown = [tuple(compress(names, row)) for row in (~np.isin(marks, [0, 1])).tolist()]
        ledger.set_fact("columns", [*dict.fromkeys([*(ledger.fact("columns") or ()), *names])])
    by_name = dict(zip(names_of(values), map(plain, values), strict=True))
    if "" in by_name:
        raise UserError("A label is missing or empty. Give each image its class, or leave it out.")
    ledger.set_fact("values", (ledger.fact("values") or {}) | by_name)
    cells = zip(positive, unknown, groups, strict=True)
    entries = [Entry("", shown, hidden, group=group) for shown, hidden, group in cells]
    return Lesson(images, entries, sorted(by_name), is_listed, source)


def marks_in(rows: Sequence[Any]) -> NDArray[np.float64] | None:
    """If the rows are a table with a column for each class."""
    if any(not isinstance(row, list | tuple) or len(row) != len(rows[0]) for row in rows):
        return None
    if any(isinstance(value, str) for value in rows[0]):
        return None
    marks = np.array([[np.nan if is_missing(x) else x for x in row] for row in rows], float)
    return marks if (np.isin(marks, [-1, 0, 1]) | np.isnan(marks)).all() else None


def is_missing(value: Any) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, str | int | float) else str(value)


def names_of(values: Any) -> list[str]:
    """Of one value or of several. A missing one gets the empty name."""
    several = [values] if isinstance(values, str) or not hasattr(values, "__iter__") else values
    return [
        "" if is_missing(value) else without_zero_fraction(clean_name(str(plain(value))))
        for value in several
    ]


def with_type(ledger: Ledger, names: Sequence[str]) -> tuple[NDArray[Any], list[int]]:
    """`classes_`, and the place of each among the names, which is past their end if it has none.

    The classes are sorted, unless they came as a table's columns.
    """
    stored, ids = ledger.fact("values") or {}, ledger.class_ids()
    columns = [name for name in ledger.fact("columns") or () if name in ids]
    values = {name: stored.get(name, name) for name in (*columns, *names)}
    if len({isinstance(value, str) for value in values.values()}) > 1:
        values = {name: name for name in values}
    order = [*columns, *sorted(values.keys() - {*columns}, key=values.__getitem__)]
    places = {name: place for place, name in enumerate(names)}
    return np.array([values[name] for name in order]), [places.get(n, len(names)) for n in order]
