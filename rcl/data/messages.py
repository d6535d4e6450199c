"""How readers speak: one line for all files of a kind, and no control character."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rcl.base.errors import UserError
from rcl.base.wording import printable_lines, some

NAMED = 3
WARNING = "Warning: "


class Tally:
    """Counts files by kind, and keeps the first names of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, name: object) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= NAMED:
            self._names[kind].append(str(name))

    def names(self, kind: str) -> str:
        rest = self.counts[kind] - NAMED
        return some(self._names[kind]) + f" and {rest:,} more" * (rest > 0)


@contextmanager
def printable_errors() -> Iterator[None]:
    """A reader's errors quote names and cells, which anyone may have written."""
    try:
        yield
    except UserError as error:
        error.args = (printable_lines(str(error)),)
        raise
