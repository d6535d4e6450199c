"""Give each image its split, by the rules of `splits` and `copies` together."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from rcl.data.images.cache import Identity
from rcl.data.images.mapped import MappedImages
from rcl.data.images.sketches import Sketches, copy_sets, pixels_in
from rcl.data.own.copies import following_earlier, without_leaks, without_scenes
from rcl.data.own.listing import Earlier, Listing
from rcl.data.own.recipe import Recipe
from rcl.data.own.splits import draw_splits, kept_splits, strata_of, with_drawn_validation_trained


def pictures_in(
    listing: Listing,
    images: MappedImages,
    identities: Sequence[Identity],
    sketches: Sketches,
    earlier: Earlier | None,
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """For each row, what it shares with its copies alone. And by that, the earlier runs' splits."""
    splits: dict[Any, str] = {}
    if known := earlier and earlier.pictures:
        copies = known.copies(sketches, pixels_in(images), [each.digest for each in identities])
        sets, splits = copies.new, known.splits_by_set(copies)
    else:
        sets = copy_sets(sketches, pixels_in(images))
    classes = [entry.positive for entry in listing.entries]
    return without_scenes(sets, classes, [each.likeness for each in identities]), splits


def chosen_splits(
    listing: Listing,
    identities: Sequence[Identity],
    pictures: Sequence[Hashable],
    earlier_splits: Mapping[Hashable, str],
    recipe: Recipe,
    earlier: Earlier | None,
) -> tuple[list[str], list[str]]:
    """Each image's split, and the one that it had in an earlier run or ""."""
    entries, digests = listing.entries, [each.digest for each in identities]
    kept = kept_splits(entries, digests, earlier.splits if earlier else {})
    if recipe.group_copies:
        kept = following_earlier(entries, kept, pictures, earlier_splits)
    else:
        pictures = [each.likeness for each in identities]
    strata = strata_of(entries, listing.class_names if listing.multi_label else ())
    splits = draw_splits(entries, kept, pictures, strata, recipe.shares, recipe.seed)
    # They are drawn all the same, or the test images would not be those that split=val spares.
    if not recipe.keeps_drawn_validation(multi_label=listing.multi_label):
        splits = with_drawn_validation_trained(entries, kept, pictures, splits)
    return without_leaks(splits, pictures, earlier_splits) if recipe.group_copies else splits, kept
