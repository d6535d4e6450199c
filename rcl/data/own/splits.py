"""Put each image in a split: the user's, an earlier run's, or one that is drawn."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from scipy.cluster.hierarchy import DisjointSet

from rcl.base.errors import UserError
from rcl.base.seeds import random_stream
from rcl.base.wording import some
from rcl.data.own.listing import Entry

Stratum = tuple[str, ...]


@dataclass(slots=True)
class Unit:
    """Images that are drawn together: a group, and the copies of its pictures."""

    rows: list[int] = field(default_factory=list)
    strata: dict[Stratum, int] = field(default_factory=dict)
    split: str = ""
    is_lent: bool = False  # from the user's training images, so only to a split that is missing


def kept_splits(
    entries: Sequence[Entry], digests: Sequence[str], earlier: Mapping[str, str]
) -> list[str]:
    """Each image's split in the earlier runs, or "". The user's own splits must agree with them.

    Training images lend to a split that the user has not given, so there they contradict nothing.
    """
    given = {entry.split for entry in entries}
    before: dict[str, set[str]] = defaultdict(set)
    typed: dict[str, set[str]] = defaultdict(set)
    placed = {(digest, entry.split) for entry, digest in zip(entries, digests, strict=True)}
    keys = []
    for entry, digest in zip(entries, digests, strict=True):
        # A file that is still in its earlier split may have a twin in another, as it had before.
        is_twin = (
            entry.split not in ("", earlier.get(digest)) and (digest, earlier.get(digest)) in placed
        )
        keys.append(entry.group or (entry.file if is_twin else digest))
        names = [entry.group] if is_twin else [entry.group, digest]
        before[keys[-1]] |= {earlier[name] for name in names if name in earlier}
        typed[entry.group] |= {entry.split} - {""}
    if spanning := [
        f"{group} ({' and '.join(sorted(splits))})"
        for group, splits in typed.items()
        if group and len(splits) > 1
    ]:
        raise UserError(
            f"A group or patient must stay in one split, and these do not: {some(spanning)}.\n"
            "Move the images of each into one split. If these are no groups, give "
            "dataset.group_column=none."
        )
    kept, moved = [], {}
    for entry, key in zip(entries, keys, strict=True):
        splits = before[key]
        was, name = " and ".join(sorted(splits)), entry.group or entry.file
        is_lent = entry.split == "train" and was not in given
        if len(splits) > 1:
            moved[name] = f"{name} has images of {was}"
        elif was and entry.split not in ("", was) and not is_lent:
            moved[name] = f"{name} was in {was} and is now in {entry.split}"
        kept.append(was)
    if moved:
        raise UserError(
            f"An image or a group keeps its split of the earlier run: {some(moved.values(), 5)}.\n"
            "Put those back in it, or take them out."
        )
    return kept


def draw_splits(
    entries: Sequence[Entry],
    kept: Sequence[str],
    likenesses: Sequence[Hashable],
    strata: Sequence[Sequence[Stratum]],
    shares: Mapping[str, float],
    seed: int,
) -> list[str]:
    """Each image's split. Every stratum gives its share to each split that it lacks.

    The rarest strata choose first (as in Sechidis et al., 2011), and none gives its last unit.
    """
    given = {entry.split for entry in entries}
    of_group = {entry.group: entry.split for entry in entries if entry.group and entry.split}
    entries = [e._replace(split=of_group[e.group]) if e.group in of_group else e for e in entries]
    fixed = [was or entry.split for entry, was in zip(entries, kept, strict=True)]
    units = [Unit(rows) for rows in linked_rows([entry.group for entry in entries], likenesses)]
    holders: dict[Stratum, list[Unit]] = defaultdict(list)
    supplied: set[tuple[str, Stratum]] = set()  # by the user
    for number in random_stream(seed, "splits").permutation(len(units)):
        unit = units[number]
        for row in unit.rows:
            for stratum in strata[row]:
                unit.strata[stratum] = unit.strata.get(stratum, 0) + 1
                supplied.add((entries[row].split, stratum))
            if kept[row] or fixed[row] not in ("", "train"):
                unit.split = unit.split or fixed[row]
            unit.is_lent |= entries[row].split == "train"
        for stratum in unit.strata:
            holders[stratum].append(unit)

    # A share of a large test set as well would leave a rare class next to nothing to train on.
    pooled = (row for row, entry in enumerate(entries) if entry.split in ("", "train"))
    sizes = Counter(stratum for row in pooled for stratum in strata[row])
    trainable = Counter(s for unit in units if unit.split in ("", "train") for s in unit.strata)
    for stratum in sorted(holders, key=lambda stratum: (len(holders[stratum]), stratum)):
        for split, share in shares.items():
            if (split, stratum) in supplied:
                continue
            wanted = int(share * sizes[stratum] + 0.5)
            wanted -= sum(unit.strata[stratum] for unit in holders[stratum] if unit.split == split)
            for unit in holders[stratum]:
                is_free = not unit.split and not (unit.is_lent and split in given)
                comes_closer = unit.strata[stratum] < 2 * wanted
                if is_free and comes_closer and all(trainable[s] > 1 for s in unit.strata):
                    unit.split, wanted = split, wanted - unit.strata[stratum]
                    trainable.subtract(unit.strata.keys())
        for unit in holders[stratum]:
            unit.split = unit.split or "train"

    splits = [*fixed]
    for unit in units:
        for row in unit.rows:
            is_lent = fixed[row] == "train" and not kept[row] and unit.split not in given
            if is_lent or not fixed[row]:
                splits[row] = unit.split or "train"
    return splits


def with_drawn_validation_trained(
    entries: Sequence[Entry],
    kept: Sequence[str],
    likenesses: Sequence[Hashable],
    splits: Sequence[str],
) -> list[str]:
    """Those that the user or an earlier run chose stay, with their groups and copies."""
    splits = [*splits]
    for rows in linked_rows([entry.group for entry in entries], likenesses):
        if not any("val" in (entries[row].split, kept[row]) for row in rows):
            for row in rows:
                splits[row] = "train" if splits[row] == "val" else splits[row]
    return splits


def linked_rows(groups: Sequence[str], likenesses: Sequence[Hashable]) -> Iterable[list[int]]:
    """The sets of rows that a shared group or picture joins, in the order of their first rows."""
    sets = DisjointSet(range(len(groups)))
    first: dict[Hashable, int] = {}
    for row, (group, likeness) in enumerate(zip(groups, likenesses, strict=True)):
        sets.merge(row, first.setdefault(likeness, row))
        if group:
            sets.merge(row, first.setdefault(("group", group), row))
    return sorted(map(sorted, sets.subsets()))


def strata_of(entries: Sequence[Entry], class_names: Sequence[str]) -> list[list[Stratum]]:
    """An image's classes within its task and domain, and those that it is a rare negative of."""
    positives = Counter(name for entry in entries for name in entry.positive)
    unknown = Counter(name for entry in entries for name in entry.unknown)
    common = [name for name in class_names if 2 * positives[name] + unknown[name] > len(entries)]
    strata: dict[tuple[object, ...], list[Stratum]] = {}
    for e in entries:
        if (key := (e.domain, e.task, e.positive, e.unknown)) not in strata:
            strata[key] = [(e.domain, e.task, name) for name in e.positive or [""]]
            strata[key] += [(name,) for name in common if name not in e.positive + e.unknown]
    return [strata[e.domain, e.task, e.positive, e.unknown] for e in entries]
