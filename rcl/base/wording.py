"""Text that is safe and short enough to show: in a sentence, a terminal or a spreadsheet."""

import re
from collections.abc import Collection, Iterable

# With those that turn the writing direction around. A terminal obeys both.
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
MOST_OF_A_KIND = 5
SHARED_WORDS = 2 / 3
FORMULA_STARTS = ("=", "+", "-", "@")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{('es' if noun.endswith('s') else 's') * (number != 1)}"


def some(names: Collection[object], most: int = 20) -> str:
    rest = len(names) - most
    shown = printable(", ".join(map(str, [*names][:most])))
    return shown + (f" and {rest:,} more" if rest > 0 else "")


def printable(text: str) -> str:
    """With its control characters spelled out, as a terminal would obey them."""
    return CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """With each control character but the line break spelt out, as in \\x1b."""
    return "\n".join(map(printable, text.split("\n")))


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


def as_text(cell: str) -> str:
    """The apostrophe is how a spreadsheet is told that this is text."""
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(FORMULA_STARTS) else cell
