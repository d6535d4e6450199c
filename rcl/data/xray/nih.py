"""NIH ChestX-ray14 (Wang et al., 2017)."""

import os
import re
from functools import cache
from pathlib import Path

from rcl.base.errors import UserError, suggestion
from rcl.data.messages import printable_errors
from rcl.data.own.sheet import Row, Sheet, column_key, read_sheet
from rcl.data.xray.radiograph import Hospital, Radiograph, refuse_duplicates, visible

URL = "https://nihcc.app.box.com/v/ChestXray-NIHCC"
TABLES = ("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv")
COLUMNS = ("Image Index", "Finding Labels", "Patient ID")
FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Effusion", "Emphysema", "Fibrosis"),
    *(
        "Hernia",
        "Infiltration",
        "Mass",
        "Nodule",
        "Pleural_Thickening",
        "Pneumonia",
        "Pneumothorax",
    ),
)
NORMAL = "No Finding"
BY_KEY = {column_key(name): name for name in (*FINDINGS, NORMAL)}


@printable_errors()
def read_nih(data_root: Path, *, official_test: bool = False) -> Hospital:
    folder = data_root / "nih"
    table = next((folder / name for name in TABLES if (folder / name).exists()), None)
    if table is None:
        raise UserError(
            f"There is no {TABLES[0]} in {folder}. Get it and the image archives from {URL},\n"
            "and unpack them there. data_root or RCL_DATA names the folder that holds nih/."
        )
    keys = set(map(column_key, COLUMNS))
    sheet = read_sheet(table, lambda cells: bool(keys & {*cells}), wanted=", ".join(COLUMNS))
    name, labels, patient = map(sheet.column, COLUMNS)
    refuse_duplicates((row.cells[name], sheet, row) for row in sheet.rows)
    files, image_folders = find_images(folder)
    lists = (folder / "test_list.txt",) if official_test else ()
    listed = read_test_list(lists[0], {row.cells[name] for row in sheet.rows}) if lists else set()

    radiographs = []
    for row in sheet.rows:
        image = row.cells[name]
        if not image:
            raise sheet.fault(row, f"{COLUMNS[0]} is empty")
        findings, number = findings_in(sheet, row, labels), patient_in(sheet, row, patient)
        radiographs.append(
            Radiograph(
                image,
                files.get(image),
                number,
                findings,
                official_test=image in listed,
                line=row.line,
            )
        )
    radiographs.sort(key=lambda image: (image.patient, image.name))
    return Hospital("NIH", folder, radiographs, (table, *lists, *image_folders))


def findings_in(sheet: Sheet, row: Row, column: int) -> frozenset[str]:
    try:
        return parse_findings(row.cells[column])
    except KeyError as error:
        typed = error.args[0]
        raise sheet.fault(
            row, f"'{typed}' is no finding", suggestion(typed, BY_KEY.values())
        ) from None


@cache
def parse_findings(cell: str) -> frozenset[str]:
    names = [name.strip() for name in cell.split("|")]
    for name in names:
        if column_key(name) not in BY_KEY:
            raise KeyError(name)
    return frozenset(BY_KEY[column_key(name)] for name in names) - {NORMAL}


def patient_in(sheet: Sheet, row: Row, column: int) -> int:
    if not (number := re.fullmatch(r"([0-9]+)([.,]0{1,2})?", row.cells[column])):
        raise sheet.fault(row, f"the patient '{row.cells[column]}' is no plain whole number")
    return int(number[1])


def find_images(folder: Path) -> tuple[dict[str, str], list[Path]]:
    """Each image's path under data_root by its bare name, in whichever folder it lies."""
    files: dict[str, str] = {}
    folders = []
    for directory, below, names in os.walk(folder, followlinks=True):
        below[:] = visible(below)
        folders.append(Path(directory))
        prefix = folders[-1].relative_to(folder.parent).as_posix()
        files = {name: f"{prefix}/{name}" for name in names} | files
    return files, folders


def read_test_list(file: Path, known: set[str]) -> set[str]:
    try:
        lines = [line.strip() for line in file.read_text(encoding="utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UserError(
            f"dataset.official_test=true cannot read {file}: {cause}. Get it from {URL}."
        ) from error
    if not known & {*lines}:
        raise UserError(f"{file} names no image of the label table. Get it again from {URL}.")
    return {*lines}
