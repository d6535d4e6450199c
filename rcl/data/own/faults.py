"""What keeps a listing's classes from being learned."""

from collections import Counter
from collections.abc import Collection, Sequence

from rcl.base.wording import some
from rcl.data.own.listing import Listing

LEAVE_OUT = "leave such classes out with dataset.min_images=1"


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
