"""Lines that are safe and short enough to show."""

import re
from collections.abc import Iterable

from rcl.base import wording

MOST_OF_A_KIND = 5
SHARED_WORDS = 2 / 3


def printable(text: str) -> str:
    """With each control character but the line break spelt out, as in \\x1b."""
    return "\n".join(map(wording.printable, text.split("\n")))


def condensed(lines: Iterable[str]) -> list[str]:
    """Many lines that differ only in a name or a number become the first one, with a count."""
    kinds: list[tuple[set[str], list[str]]] = []
    for line in dict.fromkeys(lines):
        words = set(re.sub(r"\d+", "0", line).split())
        for first, alike in kinds:
            if len(words & first) >= SHARED_WORDS * max(len(words), len(first)):
                alike.append(line)
                break
        else:
            kinds.append((words, [line]))
    shown = []
    for _, alike in kinds:
        is_many = len(alike) > MOST_OF_A_KIND
        shown += [f"{alike[0]} (And {len(alike) - 1:,} more of this kind.)"] if is_many else alike
    return shown
