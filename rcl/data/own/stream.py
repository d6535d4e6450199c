"""From class folders or a label table to a stream."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rcl.base.errors import UserError
from rcl.base.wording import printable
from rcl.data.examples import Examples
from rcl.data.images.distortions import UNUSED_CONTRAST
from rcl.data.images.settings import IMAGENET_MEAN, IMAGENET_STD
from rcl.data.images.sketch_file import Sketch
from rcl.data.images.sketches import sketch
from rcl.data.labels import Cells, Labels, PackedLabels, SparseLabels
from rcl.data.messages import WARNING, printable_errors
from rcl.data.overlap import without_overlap
from rcl.data.own.account import (
    account,
    class_faults,
    negative_warnings,
    picture_warnings,
)
from rcl.data.own.columns import TableFormat
from rcl.data.own.copies import (
    copy_remarks,
    each_once,
)
from rcl.data.own.folders import read_folders
from rcl.data.own.listing import Earlier, Listing
from rcl.data.own.placing import chosen_splits, pictures_in
from rcl.data.own.reading import read_images
from rcl.data.own.recipe import Recipe
from rcl.data.own.table import read_table
from rcl.data.own.tasks import by_frequency, deal, in_order, long_tailed
from rcl.data.split_names import UNUSED
from rcl.data.stream import Origin, Provenance, Stream, Task


def folder(
    *,
    path: str | Path,
    earlier: Earlier | None = None,
    cache_root: str | Path | None = None,
    validates: bool | None = None,
    **settings: Any,
) -> Stream:
    """`settings` are the fields of `Recipe`."""
    recipe = Recipe(**settings, validates=validates)
    root = Path(path).expanduser().absolute()
    listing = read_folders(root, earlier, recipe.choice, recipe.decoding.version)
    return own_stream("folder", listing, recipe, earlier, cache_root)


def table(
    *,
    path: str | Path,
    earlier: Earlier | None = None,
    cache_root: str | Path | None = None,
    fits_thresholds: bool = True,
    validates: bool | None = None,
    **settings: Any,
) -> Stream:
    """`settings` are the fields of `TableFormat` and `Recipe`."""
    form = {key.name: settings.pop(key.name) for key in fields(TableFormat) if key.name in settings}
    recipe = Recipe(**settings, fits_thresholds=fits_thresholds, validates=validates)
    file = Path(path).expanduser().absolute()
    listing = read_table(
        file, TableFormat(**form), earlier, recipe.choice, recipe.reader_version, cache_root
    )
    return own_stream("table", listing, recipe, earlier, cache_root)


@printable_errors()
def own_stream(
    name: str,
    listing: Listing,
    recipe: Recipe,
    earlier: Earlier | None,
    cache_root: str | Path | None,
) -> Stream:
    known = earlier.class_names if earlier else ()
    class_names = tuple(dict.fromkeys([*known, *listing.class_names]))
    listing, images, identities, form = read_images(listing, recipe, earlier, cache_root)
    entries, digests = listing.entries, [identity.digest for identity in identities]
    sketches = sketch(images)
    pictures, earlier_splits = pictures_in(listing, images, identities, sketches, earlier)
    splits, kept = chosen_splits(listing, identities, pictures, earlier_splits, recipe, earlier)
    if faults := class_faults(listing, splits, known):
        raise UserError("\n".join(faults))
    train = {row: entry for row, entry in enumerate(entries) if splits[row] == "train"}
    files = len(train)
    if recipe.group_copies:
        train = each_once(train, pictures)
    repeated = files - len(train)
    # Counted before the draw, so that every seed has the same tasks.
    offered = (e for e, was in zip(entries, kept, strict=True) if (was or e.split) in ("", "train"))
    trained = {name for entry in train.values() for name in entry.positive}
    ranked = [name for name in by_frequency(offered) if name in trained]
    if recipe.imbalance_ratio is not None:
        if listing.multi_label:
            raise UserError("imbalance_ratio cannot thin a multi-label table. Leave it out.")
        train = long_tailed(train, ranked, recipe.imbalance_ratio, recipe.seed)
    arriving = in_order(ranked, recipe.class_order, recipe.class_order_seed)
    dealt = deal(train, recipe.tasks, arriving, recipe.seed)
    if not recipe.overlap:
        once = without_overlap([task.rows for task in dealt], recipe.seed)
        dealt = [task._replace(rows=rows) for task, rows in zip(dealt, once, strict=True)]

    origins = [
        Origin(entry.file, entry.group or digest, split, digest)
        for entry, digest, split in zip(entries, digests, splits, strict=True)
    ]
    fitting, scored = held_out(origins, recipe, multi_label=listing.multi_label)
    if not scored and not earlier:  # whose own test images may remain
        raise empty_split(origins, recipe.split, listing.remarks)
    first_task = 1 + (earlier.tasks if earlier else 0)
    listing = replace(listing, remarks=(*listing.remarks, *copy_remarks(entries, splits, repeated)))
    lines = account(listing, splits, dealt, first_task, repeated)
    lines += form_remarks(earlier, recipe) if earlier else []
    lines += [] if recipe.is_published else picture_warnings(listing, splits, pictures)
    if listing.multi_label:
        lines += negative_warnings(entries, dealt, first_task)
        fits_thresholds = recipe.fits_thresholds and recipe.validates is not False
        if fits_thresholds and not fitting and len(class_names) > len(known):
            lines.append(f"{WARNING}with no validation image, new thresholds stay at 0.5.")
    lines = [*map(printable, lines)]

    def examples(rows: Sequence[int]) -> Examples:
        """Labels take five bytes for each image and class, so they are never copied."""
        ids = torch.tensor(rows).long()
        return Examples(images.select(ids), labels_of(listing, class_names, rows), ids)

    train_rows, index = torch.tensor([*train]), {name: i for i, name in enumerate(class_names)}

    def by_domain(rows: Sequence[int]) -> dict[str, Examples]:
        return {
            domain: examples([row for row in rows if entries[row].domain == domain])
            for domain in sorted({entry.domain for entry in entries})
        }

    return Stream(
        name=name,
        class_names=class_names,
        multi_label=listing.multi_label,
        mean=IMAGENET_MEAN[form.channels],
        std=IMAGENET_STD[form.channels],
        tasks=tuple(
            Task(
                tuple(index[name] for name in task.classes),
                torch.searchsorted(train_rows, torch.tensor(task.rows)),
                task.domain,
            )
            for task in dealt
        ),
        train=examples([*train]),
        validation=by_domain(fitting) if fitting or listing.multi_label else {},
        scored=by_domain(scored),
        scores_all_images=recipe.scored == "all",
        provenance=Provenance(
            sources=(*listing.sources, *(listing.root / entry.file for entry in entries)),
            origins=dict(enumerate(origins)),
            root=listing.root,
            fit=form.fit,
            decoding=form.decoding,
            sketches={row: Sketch(cells.tobytes()) for row, cells in enumerate(sketches)},
            reader_version=recipe.reader_version,
            split=recipe.split,
        ),
        messages=tuple(lines),
    )


def form_remarks(earlier: Earlier, recipe: Recipe) -> list[str]:
    keys, contrast = (
        ("image_size", "channels", "fit"),
        earlier.decoding.contrast,
    )
    form, typed = ({key: getattr(part, key) for key in keys} for part in (earlier, recipe))
    if form | contrast == typed | recipe.decoding.contrast:
        return []
    settings = [f"{key}={value}" for key, value in (form | contrast).items()]
    settings += [f"no {key}" for key in recipe.decoding.contrast if key not in contrast]
    return [f"Images take the earlier run's form: {', '.join(settings)}."]


def held_out(
    origins: Sequence[Origin], recipe: Recipe, *, multi_label: bool
) -> tuple[list[int], list[int]]:
    """The rows that validate, and those that are scored. Thresholds never meet the latter."""
    fitting = [row for row, origin in enumerate(origins) if origin.split == "val"]
    scored = [row for row, origin in enumerate(origins) if origin.split == recipe.split]
    if recipe.split == "val" and multi_label and recipe.fits_thresholds:
        half = {*[*dict.fromkeys(origins[row].group for row in fitting)][1::2]}
        fitting = [row for row in fitting if origins[row].group in half]
        scored = [row for row in scored if origins[row].group not in half]
    return fitting, scored


def empty_split(origins: Sequence[Origin], split: str, remarks: Sequence[str]) -> UserError:
    if flat := [line for line in remarks if line.startswith(UNUSED_CONTRAST)]:
        return UserError(
            f"The {split} split is empty, as too few decoded images differ.\n{flat[0]}"
        )
    if unused := sum(origin.split == UNUSED for origin in origins):
        return UserError(
            f"The {split} split is empty without the {unused:,} images whose pictures are also "
            "trained or validated on.\nGive it images of its own."
        )
    groups = len({origin.group for origin in origins})
    return UserError(
        f"The {split} split is empty, as there are few distinct pictures or groups ({groups:,}).\n"
        f"Add images, give that split yourself, or raise dataset.{split}_share. "
        "A table's groups are ignored under dataset.group_column=none."
    )


def labels_of(
    listing: Listing, class_names: Sequence[str], rows: Sequence[int] | None = None
) -> Labels:
    """An earlier class that a multi-label table does not mention is unknown in it."""
    index = {name: place for place, name in enumerate(class_names)}
    entries = listing.entries if rows is None else [listing.entries[row] for row in rows]

    def cells(names_by_row: Iterable[Sequence[str]]) -> Cells:
        pairs = [(row, index[name]) for row, names in enumerate(names_by_row) for name in names]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    positive = cells(entry.positive for entry in entries)
    unknown = cells(entry.unknown for entry in entries if listing.multi_label)
    labels = SparseLabels.unless_few(
        PackedLabels.of_cells((len(entries), len(index)), positive, unknown)
    )
    if not listing.multi_label:
        return labels
    mentioned = {*listing.class_names}
    return labels.only(torch.tensor([name in mentioned for name in index], dtype=torch.bool))
