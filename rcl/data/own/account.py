"""Tell the user what was understood, and what keeps a class from being learned."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

from rcl.base.wording import counted, printable, some
from rcl.data.images.copies import Picture, class_warnings, pairs_of_copies, split_warnings
from rcl.data.messages import WARNING
from rcl.data.own.listing import Entry, Listing
from rcl.data.own.tasks import Dealt
from rcl.data.split_names import SPLITS, UNUSED

SHOWN_CLASSES = 40  # the first and the last half of these, where there are more
LEAVE_OUT = "leave such classes out with dataset.min_images=1"


def account(
    listing: Listing, splits: Sequence[str], tasks: Sequence[Dealt], first_task: int, copies: int
) -> list[str]:
    """`copies` are the training images that are left out as such."""
    entries, kind = listing.entries, "multi-label" if listing.multi_label else "single-label"
    line = f"Read {counted(len(entries), 'image')} of {counted(len(listing.class_names), 'class')}"
    if groups := {entry.group for entry in entries} - {""}:
        line += f" in {counted(len(groups), 'group')}"
    lines = [f"{line}, {kind}, from {listing.path}", *listing.remarks]
    pairs = list(zip(entries, splits, strict=True))
    if made := sorted(
        {split for entry, split in pairs if split != entry.split} - {"train", UNUSED}
    ):
        lines.append(f"Splits drawn by seed, where no earlier run gave one: {', '.join(made)}.")
    used = {row for task in tasks for row in task.rows}
    pairs = [pair for row, pair in enumerate(pairs) if pair[1] != "train" or row in used]
    if unused := len(entries) - len(pairs) - copies:
        cause = "having no known label" if listing.multi_label else "imbalance_ratio"
        lines.append(f"Left out of training, for {cause}: {counted(unused, 'image')}.")
    return [*lines, *class_table(pairs, tasks, first_task)]


def class_table(
    pairs: Sequence[tuple[Entry, str]], tasks: Sequence[Dealt], first_task: int
) -> list[str]:
    counts = Counter((name, split) for entry, split in pairs for name in entry.positive)
    unknown = Counter(name for entry, _ in pairs for name in entry.unknown)
    numbers: dict[str, list[str]] = {}
    for number, task in enumerate(tasks, start=first_task):
        for name in task.classes:
            numbers.setdefault(name, []).append(str(number))
    names = [*numbers, *sorted({name for name, _ in counts} - numbers.keys())]
    rows = [
        [name, some(numbers.get(name, ["-"]), 5), *(f"{counts[name, s]:,}" for s in SPLITS)]
        + [f"{unknown[name]:,}"] * bool(unknown)
        for name in names
    ]
    if (hidden := len(rows) - SHOWN_CLASSES) > 0:
        rows[SHOWN_CLASSES // 2 : -SHOWN_CLASSES // 2] = [[f"({hidden:,} more)"]]
    for title, part in (
        ("(no class)", [split for entry, split in pairs if not entry.positive]),
        ("(images)", [split for _, split in pairs]),
    ):
        rows += [[title, "", *(f"{part.count(split):,}" for split in SPLITS)]] * bool(part)
    rows.insert(0, ["Class", "Task", "Train", "Val", "Test"] + ["Unknown"] * bool(unknown))
    return aligned(rows)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table as lines: names on the left, and numbers to the right."""
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def pictures_of(entries: Sequence[Entry], splits: Sequence[str]) -> list[Picture]:
    return [
        Picture(entry.file, split, entry.positive, entry.unknown, entry.task)
        for entry, split in zip(entries, splits, strict=True)
    ]


def picture_warnings(
    listing: Listing, splits: Sequence[str], sets: Sequence[Hashable]
) -> list[str]:
    pairs = pairs_of_copies(pictures_of(listing.entries, splits), sets)
    remedy = " dataset.group_copies=true keeps such copies in one split."
    return split_warnings(pairs, remedy) + class_warnings(pairs, multi_label=listing.multi_label)


def negative_warnings(
    entries: Sequence[Entry], tasks: Sequence[Dealt], first_task: int
) -> list[str]:
    """A class may have negatives in the training split, and none in its own task."""
    lines = []
    for number, task in enumerate(tasks, start=first_task):
        other = Counter(
            n for row in task.rows for n in entries[row].positive + entries[row].unknown
        )
        if always := [name for name in task.classes if other[name] == len(task.rows)]:
            lines.append(f"task {number} has no negative image of {some(always, 5)}")
    return [f"{WARNING}{some(lines, 5)}."] * bool(lines)


def class_faults(listing: Listing, splits: Sequence[str], known: Collection[str]) -> list[str]:
    """A line for each kind. `known` classes were learned earlier, and need no image now."""
    pairs = zip(listing.entries, splits, strict=True)
    train = [entry for entry, split in pairs if split in ("", "train")]
    anywhere = {name for entry in listing.entries for name in entry.positive}
    positives = Counter(name for entry in train for name in entry.positive)
    unknown = Counter(name for entry in train for name in entry.unknown)
    new = [name for name in listing.class_names if name not in known]
    faults = []
    if empty := [name for name in new if name not in anywhere]:
        faults.append(f"Classes with no image: {some(empty)}. Add images, or {LEAVE_OUT}.")
    if untrained := [name for name in new if name in anywhere and not positives[name]]:
        faults.append(
            f"Classes found only in the test or val split: {some(untrained)}. "
            f"Add training images, correct their names, or {LEAVE_OUT}."
        )
    if listing.multi_label:
        if always := [n for n in new if positives[n] and positives[n] + unknown[n] == len(train)]:
            blank = ", or give dataset.blank=negative if a blank means absent" * bool(unknown)
            faults.append(
                f"Classes with no negative in training: {some(always)}. "
                f"Add images without them{blank}, or name them in dataset.exclude_classes."
            )
    elif len({*known, *new}) < 2:
        faults.append(
            f"{listing.path} has one class, {some([*known, *new])}, and so no negative. "
            "Add another class, or check the path."
        )
    if not positives and not faults:
        faults.append(f"No training image of {listing.path} shows any class. Add some.")
    return faults
