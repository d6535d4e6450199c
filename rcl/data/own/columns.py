"""Which column of a label table means what."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rcl.base.errors import UserError
from rcl.base.rules import check_literal_fields
from rcl.base.wording import some
from rcl.data.own.listing import clean_name
from rcl.data.own.sheet import Sheet, column_key, read_sheet

# For each role, the usual names as `column_key` gives them. An earlier line wins over a later one.
USUAL_NAMES = {
    "image": (
        "path filepath imagepath imgpath",
        "file filename imagefile imagename imageindex",
        "image images img photo picture",
        "imageid",
    ),
    "label": (
        "label labels class classes classname findinglabels",
        "category species diagnosis finding findings tags target",
    ),
    "split": ("split", "set subset partition"),
    "task": ("task taskid",),
    "domain": ("domain",),
    "group": ("group groupid patient patientid subject subjectid",),
}
IMAGE_NAMES = " ".join(USUAL_NAMES["image"]).split()
# These give the label only where no column of marks does.
LAST_LABEL_NAMES = ("dx", "choice", "choices")
# What annotation tools and data frames record of their own. None is taken for a class.
BOOKKEEPING = re.compile(
    r"id|index|unnamed:\d+|(annotat(or|ion)|reviewer|labell?er|worker|user|project)(id)?"
    r"|(created|updated|completed)(at|by)|leadtime|agreement|groundtruth|wascancelled"
)
NO_COLUMN = "none"


@dataclass(frozen=True, kw_only=True)
class TableFormat:
    """How a table is read. A column left at None is found by its usual names."""

    encoding: str = "utf-8"
    image_root: str | Path | None = None  # None: the table's own folder
    image_column: str | None = None
    label_column: str | None = None
    class_columns: list[str] | None = None
    split_column: str | None = None
    task_column: str | None = None
    domain_column: str | None = None
    group_column: str | None = None
    label_type: Literal["auto", "single_label", "multi_label"] = "auto"
    label_separator: str | None = None  # None: | or ;
    no_label: str | None = "No Finding"  # among joined labels, the word for none of them
    blank: Literal["unknown", "negative"] = "unknown"  # in a class's own column
    uncertain: Literal["unknown", "negative", "positive"] = "unknown"  # -1 there

    def __post_init__(self) -> None:
        check_literal_fields("dataset", self)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UserError(
                f"dataset.encoding={self.encoding} is not known. Give one such as cp1252 or utf-16."
            ) from None
        names = self.class_columns
        if names is not None and not (
            isinstance(names, list) and names and all(isinstance(name, str) for name in names)
        ):
            raise UserError("dataset.class_columns must list column names, as in [Mass,Nodule].")
        if names and self.label_column not in (None, NO_COLUMN):
            raise UserError("dataset.label_column and dataset.class_columns clash. Give only one.")


def open_table(file: Path, form: TableFormat, least_columns: int = 2) -> Sheet:
    if not file.is_file():
        remedy = "For class folders, use dataset=folder." if file.exists() else "Check the path."
        raise UserError(f"{file} is not a file. {remedy}")
    if file.suffix.lower() in (".xls", ".ods", ".numbers", ".xlsm"):
        raise UserError(f"Cannot read {file}, by its format. Save it as xlsx or CSV.")
    names = IMAGE_NAMES
    wanted = "a column named path, file or image (dataset.image_column names another) and labels"
    if form.image_column:
        names, wanted = [column_key(form.image_column)], f"{form.image_column} and labels"
    is_utf8 = codecs.lookup(form.encoding).name == "utf-8"
    sheet = read_sheet(
        file,
        lambda cells: (
            any(name in cells for name in names) and sum(map(bool, cells)) >= least_columns
        ),
        wanted=wanted,
        encoding="utf-8-sig" if is_utf8 else form.encoding,
        if_undecodable="Name its encoding, as in dataset.encoding=cp1252, or save it as UTF-8.",
    )
    width = len(sheet.header.cells)
    for row in sheet.rows:
        if any(row.cells[width:]):
            remedy = "Put a cell that holds the separator in double quotes."
            raise sheet.fault(row, f"it has more cells than the header's {width}", remedy)
    return sheet


def find_roles(sheet: Sheet, form: TableFormat) -> dict[str, int]:
    """The place of each role's column, if the table has one."""
    typed = {role: getattr(form, f"{role}_column") for role in USUAL_NAMES}
    if form.class_columns:
        typed["label"] = NO_COLUMN
    roles = {
        role: named_column(sheet, name, f"{role}_column")
        for role, name in typed.items()
        if name not in (None, NO_COLUMN)
    }
    taken = {*roles.values()}
    taken |= {named_column(sheet, name, "class_columns") for name in form.class_columns or []}
    keys = {i: column_key(name) for i, name in enumerate(sheet.header.cells) if i not in taken}
    for role in (role for role in USUAL_NAMES if typed[role] is None):
        for names in USUAL_NAMES[role]:
            places = [place for place, key in keys.items() if key in names.split()]
            if len(places) > 1:
                found = " and ".join(sheet.header.cells[place] for place in places)
                remedy = f"Choose one with dataset.{role}_column, or rename the other."
                raise sheet.fault(sheet.header, f"{found} could each give the {role}", remedy)
            if places:
                roles[role] = places[0]
                break
    if "image" not in roles:
        raise sheet.fault(sheet.header, "no column is left for the images", "Add one named path.")
    return roles


def named_column(sheet: Sheet, name: str, key: str) -> int:
    header = [clean_name(cell) for cell in sheet.header.cells]
    if header.count(clean_name(name)) == 1:
        return header.index(clean_name(name))
    if column_key(name) not in map(column_key, header):
        remedy = f"Choose from: {some([*filter(None, header)])}."
        raise sheet.fault(sheet.header, f"dataset.{key} names {name}, which is no column", remedy)
    return sheet.column(name)
