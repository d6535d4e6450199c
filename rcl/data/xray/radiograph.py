"""What the two hospitals' readers deliver, and the checks that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rcl.base.errors import UserError
from rcl.data.own.sheet import Row, Sheet


class Radiograph(NamedTuple):
    name: str  # as its table has it
    file: str | None  # under data_root; None if it is not there
    patient: int
    findings: frozenset[str]
    uncertain: frozenset[str] = frozenset()
    frontal: bool = True
    official_test: bool = False
    line: int = 0  # in its table


@dataclass(frozen=True)
class Hospital:
    domain: str
    folder: Path
    radiographs: list[Radiograph]  # by patient and then in time, however the table was sorted
    sources: tuple[Path, ...]  # the tables, and the folders in which more images may appear
    warnings: tuple[str, ...] = ()

    def present(self, *, partial: bool) -> list[Radiograph]:
        present = [image for image in self.radiographs if image.file]
        if not present:
            raise UserError(
                f"None of the images in {self.sources[0].name} is under {self.folder}. "
                "Unpack them there."
            )
        if len(present) < len(self.radiographs) and not partial:
            first = next(image.name for image in self.radiographs if not image.file)
            raise UserError(
                f"{len(self.radiographs) - len(present):,} of the {len(self.radiographs):,} "
                f"{self.domain} images are not under {self.folder}, such as {first}.\n"
                "Unpack them there, or use those present with dataset.partial=true."
            )
        return present


def refuse_duplicates(named: Iterable[tuple[str, Sheet, Row]]) -> None:
    first: dict[str, tuple[Sheet, Row]] = {}
    for name, sheet, row in named:
        earlier, earlier_row = first.setdefault(name, (sheet, row))
        if earlier_row is not row:
            where = f"line {earlier_row.line}" + f" of {earlier.file.name}" * (earlier is not sheet)
            raise sheet.fault(row, f"{name} is already on {where}", "Delete one of the rows.")


def visible(names: Sequence[str]) -> list[str]:
    """Without what archivers and file browsers leave behind."""
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))
