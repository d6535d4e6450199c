"""Read a label table: a row for each image."""

import posixpath
import unicodedata
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.data.earlier import Earlier
from rcl.data.own.cells import TableLabels, marked_labels, named_labels
from rcl.data.own.columns import TableFormat, find_roles, open_table
from rcl.data.own.listing import (
    DEFAULT_DOMAIN,
    SPLIT_NAMES,
    Entry,
    Listing,
    clean_name,
    refuse_lookalikes,
    without_zero_fraction,
)
from rcl.data.sheet import Row, Sheet


def read_labels(
    file: Path, form: TableFormat, was_multi: bool | None
) -> tuple[Sheet, dict[str, int], TableLabels]:
    """`was_multi` is the label type of a model that the table must suit, if there is one."""
    sheet = open_table(file, form)
    roles, multi = find_roles(sheet, form), wants_multi_label(form, was_multi)
    if "label" in roles:
        labels = named_labels(sheet, roles["label"], form, multi)
    else:
        labels = marked_labels(sheet, roles.values(), form, multi)
    if not labels.multi_label:
        check_one_class_a_row(sheet, labels, has_model=was_multi is not None)
    return sheet, roles, labels


def read_table(file: Path, form: TableFormat, earlier: Earlier | None = None) -> Listing:
    sheet, roles, labels = read_labels(file, form, earlier.multi_label if earlier else None)
    root = Path(form.image_root).expanduser().absolute() if form.image_root else file.parent

    entries: dict[tuple[str, ...], tuple[Entry, int]] = {}
    for row, (positive, unknown) in zip(sheet.rows, labels.rows, strict=True):
        entry = entry_of(sheet, row, roles, root)._replace(positive=positive, unknown=unknown)
        key = (entry.file, entry.split, entry.task, entry.domain)
        first, line = entries.setdefault(key, (entry, row.line))
        if first != entry:
            raise sheet.fault(
                row,
                f"{entry.file} is on line {line} too, with other labels or another group",
                "Give an image one row, and join its labels as in cat|dog.",
            )
    remarks = readings(sheet, roles, labels)
    if repeats := len(sheet.rows) - len(entries):
        remarks.append(f"Left out, for repeating an earlier row: {counted(repeats, 'row')}.")
    listing = Listing(
        path=file,
        root=root,
        entries=[entry for entry, _ in entries.values()],
        class_names=tuple(labels.class_names),
        multi_label=labels.multi_label,
        sources=(file,),
        remarks=tuple(remarks),
    )
    known = earlier.class_names if earlier else ()
    refuse_lookalikes([*known, *labels.class_names], "class", file)
    for role in {"task", "domain", "group"} & roles.keys():
        refuse_lookalikes((getattr(entry, role) for entry in listing.entries), role, file)
    return listing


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
                remedy += " For any number of classes, give dataset.label_type=multi_label."
            where = f"line{'s' * (len(lines) > 1)} {some(lines)}"
            raise UserError(f"{sheet.file}, {where}: the image has {fault}.\n{remedy}")


def entry_of(sheet: Sheet, row: Row, roles: dict[str, int], root: Path) -> Entry:
    """A row, without its labels."""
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
    task, domain, group = (
        without_zero_fraction(clean_name(cells[role])) if role in cells else ""
        for role in ("task", "domain", "group")
    )
    file = spelling_on_disk(posixpath.normpath(cells["image"].replace("\\", "/")), root)
    split = SPLIT_NAMES.get(split.lower(), "")
    return Entry(file, (), (), split, task, domain or DEFAULT_DOMAIN, group)


def spelling_on_disk(name: str, root: Path) -> str:
    """Accents have two spellings, and a copy from macOS changes those of file names."""
    if name.isascii():
        return name
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    return next((spelling for spelling in spellings if (root / spelling).exists()), name)


def readings(sheet: Sheet, roles: dict[str, int], labels: TableLabels) -> list[str]:
    header = sheet.header.cells
    read = [f"{header[place]} as the {role}" for role, place in roles.items() if role != "label"]
    lines = [f"Columns: {'; '.join([*read, labels.reading])}."]
    used = {*roles.values(), *labels.columns}
    if unused := [name for place, name in enumerate(header) if name and place not in used]:
        lines.append(f"Columns not used: {some(unused)}.")
    return lines
