"""What follows from the copies of a picture: they share a split, and count once."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from rcl.base.wording import counted, some
from rcl.data.images.sketches import MOST_COPIES
from rcl.data.own.listing import Entry
from rcl.data.split_names import SPLITS, UNUSED

SCENE_SHARE = 0.2


def without_scenes(
    sets: Sequence[int], classes: Sequence[Hashable], likenesses: Sequence[Hashable]
) -> list[Hashable]:
    """Where much of a class is one picture, that is how it looks, as good parts on a belt do.

    Of such images, only identical ones count as copies.
    """
    of_class = Counter(classes)
    within = Counter(zip(sets, classes, strict=True))
    distinct = Counter(shared for shared, _ in {*zip(sets, likenesses, strict=True)})
    scenes = {
        shared
        for (shared, labels), count in within.items()
        if distinct[shared] > MOST_COPIES and count > SCENE_SHARE * of_class[labels]
    }
    return [
        likeness if shared in scenes else shared
        for shared, likeness in zip(sets, likenesses, strict=True)
    ]


def following_earlier(
    entries: Sequence[Entry],
    kept: Sequence[str],
    pictures: Sequence[Hashable],
    earlier: Mapping[Hashable, str],
) -> list[str]:
    """`kept`, where a copy of an earlier picture takes its split, if the user left it open."""
    given = {entry.split for entry in entries}
    units = [entry.group or row for row, entry in enumerate(entries)]
    typed = {unit: e.split for unit, e in zip(units, entries, strict=True) if e.split}
    taken: dict[Hashable, str] = {}
    for unit, picture in zip(units, pictures, strict=True):
        if was := earlier.get(picture):
            is_open = unit not in typed or (typed[unit] == "train" and was not in given)
            if is_open or was == typed[unit]:
                taken[unit] = min(was, taken.get(unit, was), key=SPLITS.index)
    return [was or taken.get(unit, "") for was, unit in zip(kept, units, strict=True)]


def without_leaks(
    splits: Sequence[str], pictures: Sequence[Hashable], earlier: Mapping[Hashable, str]
) -> list[str]:
    """A picture serves only the first of train, val and test that has it."""
    first = dict(earlier)
    for split, picture in zip(splits, pictures, strict=True):
        first[picture] = min(split, first.get(picture, split), key=SPLITS.index)
    return [
        s if s == first[picture] else UNUSED for s, picture in zip(splits, pictures, strict=True)
    ]


def each_once(train: Mapping[int, Entry], pictures: Sequence[Hashable]) -> dict[int, Entry]:
    """Copies that differ in their labels or tasks all stay."""
    first: dict[Hashable, int] = {}
    for row, e in train.items():
        first.setdefault((pictures[row], e.positive, e.unknown, e.task, e.domain), row)
    return {row: train[row] for row in first.values()}


def copy_remarks(entries: Sequence[Entry], splits: Sequence[str], repeated: int) -> list[str]:
    lines = []
    if unused := sorted(e.file for e, s in zip(entries, splits, strict=True) if s == UNUSED):
        lines.append(
            f"Not scored, as the same picture is trained or validated on "
            f"({counted(len(unused), 'image')}): {some(unused, 5)}."
        )
    if repeated:
        lines.append(f"Left out of training, as copies of others: {counted(repeated, 'image')}.")
    return lines
