"""Decode a listing's images, in a form that suits the training images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rcl.base.errors import UserError
from rcl.data.images.cache import Cached, Identity, ImageCache
from rcl.data.images.contrast import Extent, common_range
from rcl.data.images.distortions import Distortions
from rcl.data.images.form import Form
from rcl.data.images.mapped import MappedImages
from rcl.data.images.settings import Decoding
from rcl.data.location import find_cache_root
from rcl.data.own.account import class_faults
from rcl.data.own.listing import Earlier, Entry, Listing
from rcl.data.own.recipe import Recipe

IF_MISSING = (
    "Correct the table's paths, name the folder that holds the images with dataset.image_root, "
    "or take those rows out."
)


class Read(NamedTuple):
    """In the order of the files' contents, so that their names and the rows' order play no part."""

    listing: Listing
    images: MappedImages
    identities: list[Identity]
    form: Form


def read_images(
    listing: Listing, recipe: Recipe, earlier: Earlier | None, cache_root: str | Path | None
) -> Read:
    known, shape = earlier.class_names if earlier else (), earlier or recipe
    form = Form(shape.image_size, shape.channels, shape.fit, shape.decoding)
    faults = class_faults(listing, [entry.split for entry in listing.entries], known)
    try:
        cached = through_cache(listing, form, cache_root)
    except UserError as error:
        faults.insert(0, str(error))
    if faults:
        raise UserError("\n".join(faults))
    if not earlier and (fitted := with_range(form.decoding, listing.entries, cached)):
        form = form._replace(decoding=fitted)
        cached = through_cache(listing, form, cache_root)

    pixels, rows, identities, readings = cached
    entries: list[Entry] = [
        entry._replace(group=entry.group or identity.patient) if recipe.dicom_patients else entry
        for entry, identity in zip(listing.entries, identities, strict=True)
    ]
    order = sorted(range(len(entries)), key=lambda row: (identities[row].digest, entries[row][1:]))
    distortions = Distortions(form.fit, form.decoding, is_fixed=bool(earlier))
    remarks = distortions.of([entry.file for entry in entries], readings)
    listing = replace(
        listing,
        entries=[entries[row] for row in order],
        remarks=(*listing.remarks, *(() if recipe.is_published else remarks)),
    )
    images = MappedImages((pixels,), rows[order])
    return Read(listing, images, [identities[row] for row in order], form)


def through_cache(listing: Listing, form: Form, cache_root: str | Path | None) -> Cached:
    cache = ImageCache(listing.root, find_cache_root(cache_root), **form._asdict())
    remedy = "Correct their links." if listing.path == listing.root else IF_MISSING
    return cache.read([entry.file for entry in listing.entries], remedy)


def with_range(decoding: Decoding, entries: Sequence[Entry], cached: Cached) -> Decoding | None:
    """It is taken before any split is drawn, so that every seed has the same pixels."""
    if decoding.contrast or decoding.version < 3:
        return None
    extents = [
        Extent(*reading.extent)
        for entry, reading in zip(entries, cached.readings, strict=True)
        if reading.extent and entry.split in ("", "train")
    ]
    value_range = common_range(extents)
    return replace(decoding, value_range=value_range) if value_range else None
