"""Counts and lists within a sentence."""

from collections.abc import Collection


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{('es' if noun.endswith('s') else 's') * (number != 1)}"


def some(names: Collection[object], most: int = 20) -> str:
    rest = len(names) - most
    return ", ".join(map(str, [*names][:most])) + (f" and {rest:,} more" if rest > 0 else "")
