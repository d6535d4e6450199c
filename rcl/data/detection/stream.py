"""From VOC's or COCO's annotations to a stream whose tasks hide each other's labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rcl.base.wording import counted
from rcl.data.detection.coco import annotation_files, read_coco
from rcl.data.detection.voc import read_voc
from rcl.data.messages import printable_errors
from rcl.data.own.listing import Entry, Listing, refuse_lookalikes
from rcl.data.own.locate import locate
from rcl.data.own.published import PublishedSet
from rcl.data.own.recipe import Recipe
from rcl.data.own.stream import own_stream
from rcl.data.stream import Stream

VOC = PublishedSet(
    title="PASCAL VOC 2007",
    folders=("VOCdevkit/VOC2007", "VOC2007"),
    images=(9963,),
    source="VOCtrainval_06-Nov-2007.tar and VOCtest_06-Nov-2007.tar from "
    "http://host.robots.ox.ac.uk/pascal/VOC/voc2007/",
)
COCO = PublishedSet(
    title="MS-COCO",
    folders=("coco",),
    images=(82_081 + 40_137, 117_266 + 4_952),  # that have an annotation, in 2014 and in 2017
    source="train2014.zip, val2014.zip and annotations_trainval2014.zip from "
    "https://cocodataset.org/#download",
)


@printable_errors()
def voc(
    *,
    path: str | Path | None = None,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    fits_thresholds: bool = True,
    **settings: Any,
) -> Stream:
    """Without a `path`, it is the published set. `settings` are the fields of `Recipe`."""
    recipe = Recipe(**settings, fits_thresholds=fits_thresholds)
    root = VOC.find(path, data_root)
    with VOC.pointing_to_source(is_published=path is None):
        entries, sources = read_voc(root)
        listing = listing_of(root, entries, sources, [], recipe)
    if path is None:
        VOC.check_whole(listing)
    return own_stream("voc", listing, recipe, None, cache_root)


@printable_errors()
def coco(
    *,
    path: str | Path | None = None,
    year: int = 2014,
    image_root: str | Path | None = None,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    fits_thresholds: bool = True,
    **settings: Any,
) -> Stream:
    """`path` may also be a single JSON file, whose images are then split by seed."""
    recipe = Recipe(**settings, fits_thresholds=fits_thresholds)
    given = COCO.find(path, data_root)
    root = given.parents[given.parent.name == "annotations"] if given.is_file() else given
    with COCO.pointing_to_source(is_published=path is None):
        files = {given: ""} if given.is_file() else annotation_files(root, year)
        root = Path(image_root).expanduser().absolute() if image_root else root
        parts = [read_coco(file, root, split) for file, split in files.items()]
        entries, bare = [e for part, _ in parts for e in part], sum(count for _, count in parts)
        remarks = [f"Left out, having no annotation: {counted(bare, 'image')}."] * bool(bare)
        listing = listing_of(root, entries, list(files), remarks, recipe)
    if path is None:
        COCO.check_whole(listing)
    return own_stream("coco", listing, recipe, None, cache_root)


def listing_of(
    root: Path,
    entries: list[Entry],
    sources: Sequence[Path],
    remarks: Sequence[str],
    recipe: Recipe,
) -> Listing:
    found = locate({entry.file for entry in entries}, root)
    entries = [entry._replace(file=found.get(entry.file, entry.file)) for entry in entries]
    names = sorted({name for entry in entries for name in entry.positive})
    entries, class_names, chosen = recipe.choice.apply(entries, names, (), multi_label=True)
    refuse_lookalikes(class_names, "class", root)
    return Listing(
        path=sources[0],
        root=root,
        entries=entries,
        class_names=class_names,
        multi_label=True,
        sources=tuple(sources),
        remarks=(*remarks, *chosen),
    )
