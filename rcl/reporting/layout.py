"""A user's choice of the rows, columns, names and colours for a paper's table and figures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from rcl.base.errors import UserError
from rcl.base.rules import check_choice
from rcl.base.yaml_files import read_yaml
from rcl.reporting.naming import typed_key, value_text
from rcl.reporting.pooling import Benchmark, Ratio, Row, grouped
from rcl.reporting.runs import Run

LAYOUT_FILE = "layout.yaml"  # in the folder of runs


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Some runs, by their settings, and how they are shown."""

    where: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    colour: str = ""

    def fits(self, run: Run) -> bool:
        typed = {typed_key(key): value for key, value in run.recorded.items()}
        return all(
            key in typed and (typed[key] == value or value_text(typed[key]) == value_text(value))
            for key, value in self.where.items()
        )


@dataclass(frozen=True, kw_only=True)
class Layout:
    rows: Sequence[Choice] = ()  # each of these three is in its order. Empty: the default
    streams: Sequence[Choice] = ()
    columns: Sequence[str] = ()
    caption: str = ""
    file: Path = Path(LAYOUT_FILE)

    def arranged(self, benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
        """With the chosen rows alone, in their order and under their names."""
        runs = [run for benchmark in benchmarks for run in benchmark.finished]
        for choice in (*self.rows, *self.streams):
            if not any(map(choice.fits, runs)):
                wanted = ", ".join(f"{key}={value_text(v)}" for key, v in choice.where.items())
                raise UserError(
                    f"{self.file} asks for {wanted}, and no finished run has that. "
                    "Write settings as the command takes them, or take the entry out."
                )
        chosen = [replace(each, rows=self.rows_of(each)) for each in benchmarks]
        return [benchmark for benchmark in chosen if benchmark.finished]

    def rows_of(self, benchmark: Benchmark) -> list[Row]:
        if not self.rows:
            return benchmark.rows
        rows = []
        for choice in self.rows:
            fitting = [row for row in benchmark.rows if any(map(choice.fits, row.runs))]
            for alike in grouped(fitting, lambda row: row.budget).values():
                for row in alike:
                    keys = () if choice.name and len(alike) == 1 else row.variant_keys
                    rows.append(
                        replace(row, name=choice.name, colour=choice.colour, variant_keys=keys)
                    )
        return rows

    def places(self, benchmarks: Sequence[Benchmark]) -> list[tuple[str, Benchmark, Ratio]]:
        """The chosen streams, each with its name if it was given one."""
        return [
            (choice.name, benchmark, ratio)
            for choice in self.streams or [Choice()]
            for benchmark in benchmarks
            for ratio in benchmark.ratios
            if any(choice.fits(r) for row in benchmark.rows for r in row.cells[ratio].finished)
        ]


def read_layout(file: Path) -> Layout:
    try:
        given = read_yaml(file) or {}
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except yaml.YAMLError as error:
        raise UserError(f"Cannot read {file}: {' '.join(str(error).split())}.") from error
    if not isinstance(given, dict):
        raise UserError(f"{file} must hold keys, such as rows: [er, blp].")
    for key, value in given.items():
        check_choice(f"In {file}, the key", key, ["rows", "streams", "columns", "caption"])
        if key != "caption" and not isinstance(value, list):
            raise UserError(f"In {file}, {key} must be a list.")
    rows = [{"strategy": e} if isinstance(e, str) else e for e in given.get("rows", [])]
    return Layout(
        rows=[choice_of(entry, file) for entry in rows],
        streams=[choice_of(entry, file) for entry in given.get("streams", [])],
        columns=[str(column) for column in given.get("columns", [])],
        caption=str(given.get("caption") or ""),
        file=file,
    )


def choice_of(entry: Any, file: Path) -> Choice:
    """Every key but the name and the colour is a setting that the runs must have."""
    if not isinstance(entry, dict):
        raise UserError(f"In {file}, {entry!r} must be like {{strategy: blp, name: Ours}}.")
    where = {str(key): value for key, value in entry.items()}
    name, colour = where.pop("name", ""), where.pop("colour", where.pop("color", ""))
    if colour != "" and not re.fullmatch(r"#[0-9a-fA-F]{6}", str(colour)):
        from matplotlib.colors import CSS4_COLORS

        if str(colour) not in CSS4_COLORS:
            raise UserError(
                f"In {file}, {colour or 'what follows #'} is no colour. Give a code in quotes, "
                "such as '#D55E00', or a name such as teal."
            )
    return Choice(where=where, name=str(name or ""), colour=str(colour))
