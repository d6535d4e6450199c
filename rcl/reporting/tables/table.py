"""A table before it has a format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["word", "number", "prose", "code"] = "word"
    group: str = ""  # a heading over neighbouring columns
    fields: tuple[str, ...] = ()  # the columns that it becomes in a spreadsheet, if several

    @property
    def full_title(self) -> str:
        return f"{self.group} {self.title}".strip()


@dataclass(frozen=True)
class Entry:
    text: str
    values: tuple[str | float | None, ...] = ()  # for a spreadsheet, one for each field
    marks: str = ""  # signs that the table's notes explain
    best: bool = False

    def __str__(self) -> str:
        return self.text + self.marks


@dataclass
class Table:
    name: str  # of its files
    title: str
    caption: str
    columns: list[Column]
    body: list[list[Entry]]
    notes: list[str] = field(default_factory=list)
    in_blocks: bool = False  # a rule is drawn wherever the first column changes

    @property
    def header(self) -> list[str]:
        return [column.full_title for column in self.columns]

    @property
    def rows(self) -> list[list[str]]:
        return [[str(entry) for entry in line] for line in self.body]

    @property
    def blocks(self) -> list[list[list[Entry]]]:
        runs = groupby(self.body, lambda line: self.in_blocks and line[0].text)
        return [list(lines) for _, lines in runs]

    @property
    def groups(self) -> Sequence[tuple[str, int]]:
        """The upper line of headings, each with its width. Empty where no column has a group."""
        spans = [(g, len(list(of))) for g, of in groupby(self.columns, lambda c: c.group)]
        return spans if any(group for group, _ in spans) else []

    def without_blank_columns(self) -> "Table":
        used = [any(line[place].text for line in self.body) for place in range(len(self.columns))]
        self.columns = [column for column, keep in zip(self.columns, used, strict=True) if keep]
        self.body = [[e for e, keep in zip(line, used, strict=True) if keep] for line in self.body]
        return self
