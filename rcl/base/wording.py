"""Counts and lists within a sentence."""

import re
from collections.abc import Collection

# With those that turn the writing direction around. A terminal obeys both.
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{('es' if noun.endswith('s') else 's') * (number != 1)}"


def some(names: Collection[object], most: int = 20) -> str:
    rest = len(names) - most
    shown = printable(", ".join(map(str, [*names][:most])))
    return shown + (f" and {rest:,} more" if rest > 0 else "")


def printable(text: str) -> str:
    """With its control characters spelled out, as a terminal would obey them."""
    return CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], text)
