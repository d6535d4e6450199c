"""A table as people save it: CSV, TSV, xlsx or Parquet, with each row's line for messages."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, dropwhile, islice
from operator import is_
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

from rcl.base.errors import UserError
from rcl.base.wording import from_text, printable, some
from rcl.data.own.parquet import parquet_rows

MAX_ROWS, MAX_COLUMNS = 2_000_000, 16_384  # the columns of a workbook
MAX_CELLS = 600_000_000
TITLE_LINES = 50  # that may stand above the header
SEPARATORS = ",;\t"

IsHeader = Callable[[list[str]], bool]  # gets a row's cells, each as `column_key` gives it


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and at least as many as the header has


@dataclass(frozen=True)
class Sheet:
    file: Path
    header: Row
    rows: list[Row]

    def column(self, name: str) -> int:
        keys = [column_key(cell) for cell in self.header.cells]
        if (count := keys.count(column_key(name))) != 1:
            raise self.fault(self.header, f"the header has {count or 'no'} columns named {name}")
        return keys.index(column_key(name))

    def fault(self, row: Row, cause: str, remedy: str = "Correct it.") -> UserError:
        return UserError(printable(f"{self.file}, line {row.line}: {cause}. {remedy}"))


def column_key(name: str) -> str:
    """A name without its capitals, spaces and underscores."""
    return re.sub(r"[\s_\"]+", "", unicodedata.normalize("NFC", name)).casefold()


def read_sheet(
    file: Path,
    is_header: IsHeader,
    *,
    wanted: str,
    encoding: str = "utf-8-sig",
    if_undecodable: str = "Save it as CSV in UTF-8.",
) -> Sheet:
    """The rows below the first that `is_header` accepts. `wanted` says what that looks for."""
    read = BINARY_READERS.get(file.suffix.lower())
    try:
        rows = read(file) if read else text_rows(file, is_header, encoding)
        filled = (Row(line, cleaned(cells)) for line, cells in rows)
        filled = (row for row in filled if any(row.cells))
        top = islice(filled, TITLE_LINES)
        header = next((row for row in top if is_header([*map(column_key, row.cells)])), None)
        body = list(islice(filled, MAX_ROWS + 1)) if header else []
    except UnicodeError as error:
        name = encoding.removesuffix("-sig").upper()
        raise UserError(f"Cannot read {file}: it is not {name} text. {if_undecodable}") from error
    except (OSError, csv.Error, BadZipFile, KeyError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {file} as a table: {cause}.") from error
    if header is None:
        top_line = first_cells(file, encoding)
        found = f" Its first row holds: {some([cell[:40] for cell in top_line])}." * bool(top_line)
        raise UserError(f"{file}, line 1: no header with {wanted} is there or just below.{found}")
    if not body:
        cause = "no row follows the header"
        raise Sheet(file, header, body).fault(header, cause, "Add one for each image.")
    if len(body) > MAX_ROWS:
        raise UserError(f"{file} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")
    if len(body) * len(header.cells) > MAX_CELLS:
        raise UserError(f"{file} has more than {MAX_CELLS:,} cells, which is the limit. Split it.")
    for row in body:
        row.cells.extend([""] * (len(header.cells) - len(row.cells)))
    return Sheet(file, header, body)


def cleaned(cells: list[str]) -> list[str]:
    stripped = [cell.strip() for cell in cells]
    return [*map(from_text, stripped)] if "'" in "".join(stripped) else stripped


def first_cells(file: Path, encoding: str) -> list[str]:
    """Those of the first row that has several, for a user whose header was not recognised."""
    if read := BINARY_READERS.get(file.suffix.lower()):
        rows = [cells for _, cells in islice(read(file), TITLE_LINES)]
    else:
        with file.open(encoding=encoding, errors="replace") as lines:
            rows = [re.split(f"[{SEPARATORS}]", line) for line in islice(lines, TITLE_LINES)]
    filled = ([name for cell in cells if (name := cell.strip('" \n'))] for cells in rows)
    return next((cells for cells in filled if len(cells) > 1), [])


def text_rows(file: Path, is_header: IsHeader, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """From the header on. Only the header shows the separator, as a title may hold any."""
    with file.open(encoding=encoding, newline="") as lines:
        for above, line in enumerate(islice(lines, TITLE_LINES)):
            if max(map(line.count, SEPARATORS)) >= MAX_COLUMNS:
                raise UserError(
                    f"{file} has more than {MAX_COLUMNS:,} columns, which is the limit. "
                    "Name each image's classes in one column."
                )
            if fitting := [s for s in SEPARATORS if is_header([*map(column_key, line.split(s))])]:
                separator = ","
                if any(each in line for each in fitting):
                    separator = csv.Sniffer().sniff(line, "".join(fitting)).delimiter
                # An open quote would take in all rows below it. The added empty one shows that.
                rest = chain([line], lines, ["\n"])
                table = csv.reader(rest, delimiter=separator, skipinitialspace=True)
                start = end = above
                for cells in table:
                    start, end = end + 1, above + table.line_num
                    yield start, cells
                if start < end:
                    raise UserError(f"{file}, line {start}: a quote is never closed. Correct it.")
                return


def workbook_rows(file: Path) -> Iterable[tuple[int, list[str]]]:
    from openpyxl import load_workbook

    with closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
        sheet = workbook.worksheets[0]
        sheet.reset_dimensions()  # or one formatted cell far out would widen every row
        for line, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
            if cells := [*dropwhile(partial(is_, None), reversed(cells))]:
                yield line, ["" if cell is None else str(cell) for cell in reversed(cells)]


BINARY_READERS = {".xlsx": workbook_rows, ".parquet": parquet_rows}
