"""The columns of a table that say which images show the same thing, or nearly."""

import re
from collections.abc import Collection

from rcl.data.own.listing import clean_name, without_zero_fraction
from rcl.data.own.sheet import Sheet, column_key

GROUP_LIKE = re.compile(
    r"(lesion|patient|pat|subject|person|participant|case|study|series|exam|encounter|visit|slide"
    r"|specimen|video|animal|individual)(id|uid|no|nr|num|number|code|instanceuid)"
    r"|(patient|subject|participant)('?s)?(full)?name|(patient)?mrn|medicalrecord(no|number)"
    r"|accession(no|number)?"
)


def group_like_places(sheet: Sheet, used: Collection[int]) -> list[int]:
    """The coarsest first. A column with one value names the whole table, and no group."""
    sizes = {
        place: len({row.cells[place] for row in sheet.rows} - {""})
        for place, name in enumerate(sheet.header.cells)
        if place not in used and GROUP_LIKE.fullmatch(re.sub(r"[-.#]", "", column_key(name)))
    }
    return sorted((place for place in sizes if sizes[place] > 1), key=sizes.__getitem__)


def groups_in(sheet: Sheet, places: list[int]) -> list[str]:
    """By row. Rows that agree in any of the columns are one group, named by the first column."""
    from scipy.cluster.hierarchy import DisjointSet  # here, as config checks need none of it

    linked, keys = DisjointSet(), []
    for row in sheet.rows:
        cells = (without_zero_fraction(clean_name(row.cells[place])) for place in places)
        keys.append([(column, cell) for column, cell in enumerate(cells) if cell])
        for key in keys[-1]:
            linked.add(key)
            linked.merge(keys[-1][0], key)
    names: dict[tuple[int, str], str] = {}
    for subset in linked.subsets():
        column, cell = min(subset)
        name = f"{sheet.header.cells[places[column]]} {cell}" if column else cell
        names |= dict.fromkeys(subset, name)
    return [names[own[0]] if own else "" for own in keys]
