"""Warn of one picture in two splits or in two classes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from rcl.base.wording import counted, some
from rcl.data.messages import WARNING

SPLIT_WORDS = {"train": "training", "val": "val", "test": "test"}
KINDS_PER_SPLIT = 4  # a blank picture may be there with every label


class Picture(NamedTuple):
    file: str
    split: str
    positive: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    task: str = ""


Pair = tuple[Picture, Picture]


def pairs_of_copies(pictures: Sequence[Picture], sets: Sequence[Hashable]) -> list[Pair]:
    """Each picture with one copy of every other kind. `sets` numbers the copies alike."""
    kinds: dict[Hashable, dict[object, Picture]] = defaultdict(dict)
    for picture, number in zip(pictures, sets, strict=True):
        if sum(kept.split == picture.split for kept in kinds[number].values()) < KINDS_PER_SPLIT:
            kinds[number].setdefault(picture[1:], picture)
    return [
        (picture, copy)
        for picture, number in zip(pictures, sets, strict=True)
        for kind, copy in kinds[number].items()
        if kind != picture[1:]
    ]


def split_warnings(pairs: Sequence[Pair], remedy: str = "") -> list[str]:
    lines = []
    for learned, held_out in combinations(SPLIT_WORDS, 2):
        ordered = (sorted(pair, key=lambda picture: picture.split != held_out) for pair in pairs)
        if found := {
            a.file: b.file for a, b in ordered if (a.split, b.split) == (held_out, learned)
        }:
            lines.append(
                f"{WARNING}the same picture is in the {SPLIT_WORDS[learned]} and {held_out} "
                f"splits, which flatters the scores {listed(found.items())}.{remedy}"
            )
    return lines


def class_warnings(pairs: Iterable[Pair], *, multi_label: bool) -> list[str]:
    contradict: Callable[[Picture, Picture], bool] = (
        deny_each_other if multi_label else lambda a, b: a.positive != b.positive
    )
    found: dict[str, str] = {}
    for pair in pairs:
        if contradict(*pair):
            first, second = sorted(f"{p.file} ({'|'.join(p.positive) or 'none'})" for p in pair)
            found.setdefault(second, first)
    what = "has labels that contradict each other" if multi_label else "is in two classes"
    line = f"{WARNING}the same picture {what} {listed(found.items())}. Keep the right one."
    return [line] * bool(found)


def deny_each_other(one: Picture, other: Picture) -> bool:
    """Each task of a table may label the same image for its own classes."""
    disputed = {*one.positive} ^ {*other.positive}
    return one.task == other.task and bool(disputed - {*one.unknown, *other.unknown})


def listed(copies: Iterable[tuple[str, str]]) -> str:
    names = sorted(f"{one} = {other}" for one, other in copies)
    return f"({counted(len(names), 'image')}): {some(names, 5)}"
