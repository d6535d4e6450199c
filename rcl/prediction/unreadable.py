"""Tell of the files that get no prediction: the first at once, and the rest by cause."""

import re
import sys
from pathlib import Path

from rcl.base.wording import counted, printable
from rcl.data.messages import Tally

AT_ONCE = 5


class Unreadable:
    def __init__(self) -> None:
        self.count = 0
        self._later = Tally()

    def __call__(self, file: Path, cause: str) -> None:
        self.count += 1
        if self.count <= AT_ONCE:
            print(printable(f"Cannot read {file}: {cause}."), file=sys.stderr)
        else:  # without the figures in brackets, which differ from file to file
            self._later.add(re.sub(r" \(\d[^)]*\)", "", cause), file)

    def lines(self) -> list[str]:
        return [
            printable(
                f"Cannot read {counted(count, 'more file')} ({self._later.names(cause)}): {cause}."
            )
            for cause, count in self._later.counts.most_common(AT_ONCE)
        ]
