"""Labelled images for a model, from class folders, a table or annotations."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rcl.base.errors import UserError
from rcl.data.own.columns import TableFormat
from rcl.data.own.folders import read_folders
from rcl.data.own.listing import Earlier, Entry, Listing
from rcl.data.own.table import read_table
from rcl.data.sources import Source
from rcl.data.split_names import split_named


class Lesson(NamedTuple):
    sources: Sequence[Source]
    entries: Sequence[Entry]
    class_names: Sequence[str]
    multi_label: bool
    source: str  # that its new pictures get
    origin: str = ""  # stands for the table or folder, if it may be read again

    @classmethod
    def of(cls, listing: Listing, path: Path, source: str | None) -> "Lesson":
        return cls(
            [listing.root / entry.file for entry in listing.entries],
            listing.entries,
            listing.class_names,
            listing.multi_label,
            source or path.name.encode(errors="replace").decode(),
            hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:12],
        )


def read_listing(
    path: Path,
    form: TableFormat,
    earlier: Earlier | None,
    cache_root: str | Path | None = None,
    **coco: Any,
) -> Listing:
    """Whichever kind the path holds. `coco` are the further settings of that format."""
    is_single_label = bool(earlier and not earlier.multi_label)
    # For such a model a folder holds classes, whatever other files lie in it.
    if (is_single_label and path.is_dir()) or not (kind := annotation_format(path)):
        if path.is_dir():
            return read_folders(path, earlier)
        return read_table(path, form, earlier, cache_root=cache_root)
    from rcl.data.detection.stream import coco_listing, voc_listing

    if is_single_label:
        raise UserError(f"The model is single-label, and {path} holds annotations. Give a table.")
    known = earlier.class_names if earlier else ()
    if kind == "voc":
        return voc_listing(path, known=known)
    return coco_listing(path, known=known, image_root=form.image_root, **coco)


def annotation_format(path: Path) -> str | None:
    if not path.is_dir():
        return "coco" if path.suffix.lower() == ".json" else None
    tops = [path, *(part for part in path.iterdir() if split_named(part.name))]
    for folder in (part for top in tops for part in (top, *top.glob("[Aa]nnotations"))):
        if any(folder.glob("[!.]*.[Xx][Mm][Ll]")):
            return "voc"
        is_annotations = folder.name.lower() == "annotations"
        if any(folder.glob("[!.]*.json" if is_annotations else "*.coco.json")):
            return "coco"
    return None
