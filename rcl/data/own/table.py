"""Read a label table: a row for each image."""

import posixpath
import unicodedata
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.files import stamp_names
from rcl.base.wording import counted, some
from rcl.data.images.settings import READER_VERSION
from rcl.data.location import find_cache_root
from rcl.data.messages import printable_errors
from rcl.data.own.cells import TableLabels, class_places, marked_labels, named_labels, no_labels
from rcl.data.own.choice import ALL_CLASSES, ClassChoice
from rcl.data.own.columns import LAST_LABEL_NAMES, TableFormat, find_roles, open_table
from rcl.data.own.groups import group_like_places, groups_in
from rcl.data.own.listing import (
    DEFAULT_DOMAIN,
    Earlier,
    Entry,
    Listing,
    clean_name,
    refuse_lookalikes,
    without_zero_fraction,
)
from rcl.data.own.locate import locate, location_remarks
from rcl.data.own.parquet import EMBEDDED, unpack, unpacked_folder
from rcl.data.own.sheet import Row, Sheet, column_key
from rcl.data.split_names import SPLIT_NAMES

ParsedTable = tuple[Sheet, dict[str, int], TableLabels]  # with each role's column
ABSENT_COLUMN = "absentlabels"
_latest: dict[str, ParsedTable] = {}


def is_list_to_label(sheet: Sheet) -> bool:
    """As rcl review writes it. There, a blank is an unseen image, and not one without a class."""
    keys = {*map(column_key, sheet.header.cells)}
    has_its_columns = "doubt" not in keys and (
        "suggested" in keys or {"reason", "priority"} <= keys
    )
    return has_its_columns or "tolabel" in column_key(sheet.file.stem)


def read_labels(file: Path, form: TableFormat, was_multi: bool | None) -> ParsedTable:
    """`was_multi` is the label type of a model that the table must suit, if there is one.

    The config checks and the reader of each job all ask, so the latest answer is kept.
    """
    key = repr((file, stamp_names([str(file)], Path(), parts=3), form, was_multi))
    if key not in _latest:
        _latest.clear()
        _latest[key] = parse_labels(file, form, was_multi)
    return _latest[key]


@printable_errors()
def parse_labels(file: Path, form: TableFormat, was_multi: bool | None) -> ParsedTable:
    sheet = open_table(file, form)
    roles, multi = find_roles(sheet, form), wants_multi_label(form, was_multi)
    if is_list_to_label(sheet) and "label" in roles:
        if not (filled := [row for row in sheet.rows if row.cells[roles["label"]]]):
            raise UserError(f"{file} has no label yet. Fill in its column label.")
        sheet = replace(sheet, rows=filled)
    if "label" not in roles and form.label_column is None:
        places = columns_named_like_labels(sheet, roles)
        if len(places) == 1 and not class_places(sheet, roles.values(), form):
            roles["label"] = places[0]
    if "label" in roles:
        keys = [*map(column_key, sheet.header.cells)]
        has_absent = ABSENT_COLUMN in keys and multi is not False
        labels = named_labels(sheet, roles["label"], form, has_absent or multi)
        if has_absent:
            labels = with_absent(
                labels, named_labels(sheet, sheet.column(ABSENT_COLUMN), form, True)
            )
    else:
        labels = marked_labels(sheet, roles.values(), form, multi)
        is_guess = not form.class_columns and was_multi is None
        if is_guess and len(sheet.rows) > 1 and {*labels.rows} == {((*labels.class_names,), ())}:
            raise no_labels(sheet)  # columns of nothing but 1 are no classes
    if not labels.multi_label:
        check_one_class_a_row(sheet, labels, has_model=was_multi is not None)
    return sheet, roles, labels


def with_absent(present: TableLabels, absent: TableLabels) -> TableLabels:
    """A class that a row names in neither column is unknown there."""
    names = sorted({*present.class_names, *absent.class_names})
    rows = [
        (shown, tuple(name for name in names if name not in shown + lacking))
        for (shown, _), (lacking, _) in zip(present.rows, absent.rows, strict=True)
    ]
    reading = f"{present.reading}; {absent.reading} that are absent"
    return TableLabels([*rows], names, True, present.columns + absent.columns, reading)


def columns_named_like_labels(sheet: Sheet, roles: dict[str, int]) -> list[int]:
    return [
        place
        for place, name in enumerate(sheet.header.cells)
        if column_key(name) in LAST_LABEL_NAMES and place not in roles.values()
    ]


@printable_errors()
def read_table(
    file: Path,
    form: TableFormat,
    earlier: Earlier | None = None,
    choice: ClassChoice = ALL_CLASSES,
    version: int = READER_VERSION,
    cache_root: str | Path | None = None,
) -> Listing:
    sheet, roles, labels = read_labels(file, form, earlier.multi_label if earlier else None)
    root, typed = entries_in(sheet, roles, form, cache_root)
    grouping = [roles["group"]] if "group" in roles else []
    if form.group_column is None and version > 2:
        grouping += group_like_places(sheet, {*roles.values(), *labels.columns})
    if grouping:
        groups = groups_in(sheet, grouping)
        typed = [entry._replace(group=group) for entry, group in zip(typed, groups, strict=True)]
    found = locate(
        dict.fromkeys(entry.file for entry in typed), root, earlier.files if earlier else ()
    )
    by_row = [
        entry._replace(file=found.get(entry.file, entry.file), positive=positive, unknown=unknown)
        for entry, (positive, unknown) in zip(typed, labels.rows, strict=True)
    ]
    joins_rows = form.label_type == "multi_label" and "label" in roles
    entries = one_entry_an_image(sheet, by_row, joins_rows=joins_rows)
    remarks = readings(sheet, roles, labels, grouping) + location_remarks(found)
    if is_list_to_label(sheet):
        remarks.append("Left out, as not yet labelled: any row whose label is blank.")
    if repeats := len(by_row) - len(entries):
        fate = "Joined to" if joins_rows else "Left out, for repeating"
        remarks.append(f"{fate} an earlier row: {counted(repeats, 'row')}.")
    known = earlier.class_names if earlier else ()
    entries, class_names, chosen = choice.apply(
        entries, labels.class_names, known, multi_label=labels.multi_label
    )
    listing = Listing(
        path=file,
        root=root,
        entries=entries,
        class_names=class_names,
        multi_label=labels.multi_label,
        sources=(file,),
        remarks=(*remarks, *chosen),
    )
    refuse_lookalikes(class_names, "class", file, known)
    if labels.multi_label and not form.label_separator:
        refuse_joined_names(class_names, known, file)
    for role in ("task", "domain", "group"):
        refuse_lookalikes((getattr(entry, role) for entry in listing.entries), role, file)
    return listing


def entries_in(
    sheet: Sheet, roles: dict[str, int], form: TableFormat, cache_root: str | Path | None
) -> tuple[Path, list[Entry]]:
    """Without their labels and groups, and with the folder in which their paths start."""
    root = Path(form.image_root).expanduser().absolute() if form.image_root else sheet.file.parent
    if not root.is_dir():
        raise UserError(f"dataset.image_root={root} is not a folder. Check the path.")
    typed = [entry_of(sheet, row, roles, root) for row in sheet.rows]
    if not any(row.cells[roles["image"]] == EMBEDDED.format(row.line) for row in sheet.rows):
        return root, typed
    folder = unpacked_folder(sheet.file, find_cache_root(cache_root))
    files = unpack(sheet.file, roles["image"], folder)
    return folder, [e._replace(file=files.get(e.file) or str(root / e.file)) for e in typed]


@printable_errors()
def listed_files(
    file: Path, form: TableFormat, learned: Container[str], cache_root: str | Path | None
) -> list[Path]:
    """Of a table that needs no labels."""
    sheet = open_table(file, form, least_columns=1)
    root, entries = entries_in(sheet, {"image": find_roles(sheet, form)["image"]}, form, cache_root)
    found = locate(dict.fromkeys(entry.file for entry in entries), root, learned)
    return [root / found.get(entry.file, entry.file) for entry in entries]


def refuse_joined_names(class_names: Sequence[str], known: Collection[str], file: Path) -> None:
    if joined := [n for n in class_names if n not in known and {*n.split()} <= {*known}]:
        raise UserError(
            f"{file}: {some([*map(repr, joined)], 5)} may be a new class, or several known ones. "
            "Join classes with |. For a new class, give dataset.label_separator='|'."
        )


def one_entry_an_image(sheet: Sheet, by_row: list[Entry], *, joins_rows: bool) -> list[Entry]:
    entries: dict[tuple[str, ...], tuple[Entry, int]] = {}
    for row, entry in zip(sheet.rows, by_row, strict=True):
        key = (entry.file, entry.split, entry.task, entry.domain)
        first, line = entries.setdefault(key, (entry, row.line))
        if first.group != entry.group:
            cause = f"{entry.file} is on line {line} too, in another group"
            raise sheet.fault(row, cause, "Give an image one group.")
        if first != entry and not joins_rows:
            raise sheet.fault(
                row,
                f"{entry.file} is on line {line} too, with other labels",
                "Keep the right row. If each row names one of the image's classes, give "
                "dataset.label_type=multi_label.",
            )
        if first != entry:
            positive = tuple(sorted({*first.positive, *entry.positive}))
            entries[key] = first._replace(positive=positive), line
    return [entry for entry, _ in entries.values()]


def wants_multi_label(form: TableFormat, was_multi: bool | None) -> bool | None:
    typed = None if form.label_type == "auto" else form.label_type == "multi_label"
    if was_multi is not None and typed not in (None, was_multi):
        raise UserError(
            f"dataset.label_type={form.label_type} is not the model's label type. Leave it out."
        )
    return typed if was_multi is None else was_multi


def check_one_class_a_row(sheet: Sheet, labels: TableLabels, *, has_model: bool) -> None:
    counts = [len(positive) for positive, _ in labels.rows]
    for fault, test in (("no label", lambda n: n == 0), ("several labels", lambda n: n > 1)):
        if lines := [row.line for row, n in zip(sheet.rows, counts, strict=True) if test(n)]:
            remedy = "Give each row one class, or take it out."
            if has_model:
                remedy = f"The model is single-label. {remedy}"
            else:
                case = "a blank means that it shows no class" if test(0) else "it may show several"
                remedy += f" If {case}, give dataset.label_type=multi_label."
            where = f"line{'s' * (len(lines) > 1)} {some(lines)}"
            raise UserError(f"{sheet.file}, {where}: the image has {fault}.\n{remedy}")


def entry_of(sheet: Sheet, row: Row, roles: dict[str, int], root: Path) -> Entry:
    """A row, without its labels and its group."""
    cells = {role: row.cells[place] for role, place in roles.items()}
    for role in ("image", "domain"):
        if cells.get(role) == "":
            raise sheet.fault(row, f"the {role} is missing", "Fill it in, or take the row out.")
    if "\0" in cells["image"] or "\n" in cells["image"]:
        raise sheet.fault(row, "the path holds a line break or a null character")
    split = cells.get("split", "")
    if split and split.lower() not in SPLIT_NAMES:
        raise sheet.fault(
            row,
            f"the split is '{split}', and not train, val, test or a blank",
            "Correct it, or give dataset.split_column=none.",
        )
    task, domain = (
        without_zero_fraction(clean_name(cells.get(role, ""))) for role in ("task", "domain")
    )
    file = spelling_on_disk(posixpath.normpath(cells["image"].replace("\\", "/")), root)
    split = SPLIT_NAMES.get(split.lower(), "")
    return Entry(file, (), (), split, task, domain or DEFAULT_DOMAIN)


def spelling_on_disk(name: str, root: Path) -> str:
    """Accents have two spellings, and a copy from macOS changes those of file names."""
    if name.isascii():
        return name
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    return next((spelling for spelling in spellings if (root / spelling).exists()), name)


def readings(
    sheet: Sheet, roles: dict[str, int], labels: TableLabels, grouping: list[int]
) -> list[str]:
    header = sheet.header.cells
    read = [
        f"{header[place]} as the {role}"
        for role, place in roles.items()
        if role not in ("label", "group")
    ]
    if grouping:
        read.append(f"{' and '.join(header[place] for place in grouping)} as the group")
    lines = [f"Columns: {'; '.join([*read, labels.reading])}."]
    used = {*roles.values(), *labels.columns, *grouping}
    if unused := [name for place, name in enumerate(header) if name and place not in used]:
        lines.append(f"Columns not used: {some(unused)}.")
    if "label" not in roles and (places := {*columns_named_like_labels(sheet, roles)} - used):
        name = header[min(places)]
        lines.append(f"If {name} holds the labels, give dataset.label_column={name}.")
    return lines
