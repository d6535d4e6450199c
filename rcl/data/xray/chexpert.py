"""CheXpert (Irvin et al., 2019), in its small, full and batched releases."""

import os
import re
from functools import cache
from pathlib import Path

from rcl.base.errors import UserError
from rcl.data.messages import WARNING, printable_errors
from rcl.data.own.sheet import Row, Sheet, column_key, read_sheet
from rcl.data.xray.radiograph import Hospital, Radiograph, refuse_duplicates, visible

URL = "https://stanfordmlgroup.github.io/competitions/chexpert/"
TABLES = ("train.csv", "valid.csv")
FINDINGS = (
    *("Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
    *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion"),
    *("Pleural Other", "Fracture"),
)
RENAMED = {"Pleural Effusion": "Effusion"}  # to NIH's name
COLUMNS = ("Path", "Frontal/Lateral", *FINDINGS)
PATH = re.compile(r"(patient([0-9]+))/(study([0-9]+)/[^/]+)$")
POSITIVE, UNCERTAIN = 1, -1


@printable_errors()
def read_chexpert(data_root: Path, version: int) -> Hospital:
    folder = data_root / "chexpert"
    tables, patients = find_files(folder)
    for table in TABLES:
        if table not in tables:
            refuse_plus(data_root)
            raise UserError(
                f"There is no {table} under {folder}. Register for CheXpert at {URL}\n"
                "and unpack it there, or use dataset=nih, which needs no agreement."
            )
    keys = set(map(column_key, COLUMNS))
    sheets = [
        read_sheet(
            tables[table], lambda cells: len(keys & {*cells}) > 1, wanted="Path and findings"
        )
        for table in TABLES
    ]
    found, start = [], str(data_root)
    for sheet in sheets:
        path, view, *columns = map(sheet.column, COLUMNS)
        for row in sheet.rows:
            parts = PATH.search(row.cells[path].replace("\\", "/"))
            if not parts:
                raise sheet.fault(row, f"'{row.cells[path]}' does not end in patientN/studyN/FILE")
            if row.cells[view].lower() not in ("frontal", "lateral"):
                raise sheet.fault(row, f"the view '{row.cells[view]}' is not Frontal or Lateral")
            places = (f"{home}/{parts[3]}" for home in patients.get(parts[1], ()))
            # A Path for each of 220,000 images would take seconds.
            file = next((p for p in places if os.path.exists(f"{start}/{p}")), None)  # noqa: PTH110
            image = Radiograph(
                parts[0],
                file,
                int(parts[2]),
                *findings_in(sheet, row, columns),
                frontal=row.cells[view].lower() == "frontal",
                official_test=sheet is sheets[-1],
                line=row.line if version > 1 else 0,
            )
            found.append(((image.patient, int(parts[4]), image.name), image, sheet, row))
    refuse_duplicates((image.name, sheet, row) for _, image, sheet, row in found)
    radiographs = [image for _, image, _, _ in sorted(found, key=lambda entry: entry[0])]
    homes = {home.rpartition("/")[0] for places in patients.values() for home in places}
    sources = (*(sheet.file for sheet in sheets), folder, *map(data_root.joinpath, sorted(homes)))
    numbers = [image.patient for _, image, sheet, _ in found if sheet is sheets[0]]
    warnings = (
        f"{WARNING}{TABLES[0]} is not in its published order, which decides each patient's image. "
        "The stream may differ from the paper's.",
    ) * (version > 1 and numbers != sorted(numbers))
    return Hospital("CheXpert", folder, radiographs, sources, warnings)


def refuse_plus(data_root: Path) -> None:
    for pattern in (f"{above}df_chexpert_plus*" for above in ("", "*/", "chexpert/*/")):
        if table := next(data_root.glob(pattern), None):
            raise UserError(
                f"{table} belongs to CheXpert Plus, whose table holds reports and no findings.\n"
                f"Put the original CheXpert ({URL}) under {data_root / 'chexpert'}, or join "
                "CheXpert Plus's labels to its paths and use dataset=table."
            )


def find_files(folder: Path) -> tuple[dict[str, Path], dict[str, list[str]]]:
    """The tables, and each patient's folders under data_root, at whatever depth they lie."""
    tables: dict[str, Path] = {}
    patients: dict[str, list[str]] = {}
    for directory, below, names in os.walk(folder, followlinks=True):
        prefix = Path(directory).relative_to(folder.parent).as_posix()
        tables = {name: Path(directory, name) for name in TABLES if name in names} | tables
        for name in filter(is_patient, below):
            patients.setdefault(name, []).append(f"{prefix}/{name}")
        below[:] = [name for name in visible(below) if not is_patient(name)]
    return tables, patients


def is_patient(name: str) -> bool:
    return bool(re.fullmatch(r"patient[0-9]+", name))


def findings_in(
    sheet: Sheet, row: Row, columns: list[int]
) -> tuple[frozenset[str], frozenset[str]]:
    """Those that are positive, and those that are uncertain."""
    values = tuple(parse_label(row.cells[column]) for column in columns)
    if None in values:
        place = values.index(None)
        cause = f"{FINDINGS[place]} is '{row.cells[columns[place]]}'"
        raise sheet.fault(row, cause, "Give 1, 0, -1 or a blank.")
    return named(values, POSITIVE), named(values, UNCERTAIN)


@cache
def parse_label(cell: str) -> int | None:
    number = re.fullmatch(r"(-1|0|1)([.,]0{1,2})?", cell or "0")
    return int(number[1]) if number else None


@cache
def named(values: tuple[int | None, ...], wanted: int) -> frozenset[str]:
    pairs = zip(FINDINGS, values, strict=True)
    return frozenset(RENAMED.get(name, name) for name, value in pairs if value == wanted)
