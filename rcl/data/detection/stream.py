"""From VOC's or COCO's annotations to a stream whose tasks hide each other's labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from rcl.base.errors import UserError
from rcl.base.rules import check_choice
from rcl.base.wording import counted, some
from rcl.data.detection.coco import annotation_files, read_coco, splits_of_year
from rcl.data.detection.voc import read_voc
from rcl.data.messages import printable_errors
from rcl.data.own.choice import ALL_CLASSES, ClassChoice
from rcl.data.own.listing import Entry, Listing, refuse_lookalikes
from rcl.data.own.locate import locate
from rcl.data.own.published import PublishedSet
from rcl.data.own.recipe import PUBLISHED, Recipe
from rcl.data.own.stream import own_stream
from rcl.data.stream import Stream

VOC = PublishedSet(
    title="PASCAL VOC 2007",
    folders=("VOCdevkit/VOC2007", "VOC2007"),
    images=(9963,),
    source="VOCtrainval_06-Nov-2007.tar and VOCtest_06-Nov-2007.tar from "
    "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/",
    other="your own annotations",
)
COCO = PublishedSet(
    title="MS-COCO",
    folders=("coco",),
    images=(82_081 + 40_137, 117_266 + 4_952),  # that have an annotation, in 2014 and in 2017
    source="train2014.zip, val2014.zip and annotations_trainval2014.zip from "
    "https://cocodataset.org/#download",
    other="your own annotations",
)


@printable_errors()
def voc(
    *,
    path: str | Path | None = None,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    fits_thresholds: bool = True,
    validates: bool | None = None,
    **settings: Any,
) -> Stream:
    """Without a `path`, it is the published set. `settings` are the fields of `Recipe`."""
    recipe = recipe_for(path, **settings, fits_thresholds=fits_thresholds, validates=validates)
    root = VOC.find(path, data_root)
    with VOC.pointing_to_source(is_published=path is None):
        listing = voc_listing(root, recipe.choice)
    if path is None:
        VOC.check_whole(listing)
    return own_stream("voc", listing, recipe, None, cache_root)


@printable_errors()
def coco(
    *,
    path: str | Path | None = None,
    year: int | None = None,
    unannotated: str | None = None,
    image_root: str | Path | None = None,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    fits_thresholds: bool = True,
    validates: bool | None = None,
    **settings: Any,
) -> Stream:
    """`path` may also be a single JSON file, whose images are then split by seed.

    Images without an annotation may be unlabelled, so only `unannotated="negative"` takes them in.
    """
    recipe = recipe_for(path, **settings, fits_thresholds=fits_thresholds, validates=validates)
    given = COCO.find(path, data_root)
    layout: dict[str, Any] = {"year": year, "unannotated": unannotated, "image_root": image_root}
    listing = coco_listing(given, recipe.choice, is_published=path is None, **layout)
    if path is None and not unannotated:
        COCO.check_whole(listing)
    return own_stream("coco", listing, recipe, None, cache_root)


def voc_listing(
    root: Path, choice: ClassChoice = ALL_CLASSES, known: Sequence[str] = ()
) -> Listing:
    entries, sources, unlisted = read_voc(root)
    left_out = f"Left out, as in no split's list ({counted(len(unlisted), 'image')})"
    remarks = [f"{left_out}: {some(unlisted, 3)}."] if unlisted else []
    return listing_of(root, entries, sources, remarks, choice, known)


def coco_listing(
    given: Path,
    choice: ClassChoice = ALL_CLASSES,
    known: Sequence[str] = (),
    *,
    year: int | None = None,
    unannotated: str | None = None,
    image_root: str | Path | None = None,
    is_published: bool = False,
) -> Listing:
    if unannotated is not None:
        check_choice("dataset.unannotated", unannotated, ["negative"])
    root = given.parents[given.parent.name == "annotations"] if given.is_file() else given
    with COCO.pointing_to_source(is_published=is_published):
        found = [] if given.is_file() else annotation_files(root)
    files = splits_of_year(found, year or (2014 if is_published else None)) or {given: ""}
    root = Path(image_root).expanduser().absolute() if image_root else root
    with COCO.pointing_to_source(is_published=is_published):
        entries, remarks = images_in(files, root, with_bare=bool(unannotated))
        return listing_of(root, entries, list(files), remarks, choice, known)


def recipe_for(path: str | Path | None, **settings: Any) -> Recipe:
    return Recipe(**(PUBLISHED if path is None else {}) | settings)


def images_in(
    files: Mapping[Path, str], root: Path, *, with_bare: bool
) -> tuple[list[Entry], list[str]]:
    """With what to tell. A file that only repeats part of a split, as minival does, is skipped."""
    entries: list[Entry] = []
    remarks, met, bare = [], set[str](), 0
    for file in sorted(files, key=lambda file: not files[file]):
        annotated, others = read_coco(file, root, files[file])
        names = {PurePosixPath(entry.file).name for entry in annotated}
        if not files[file] and names and names <= met:
            remarks.append(f"Left out, as the splits have all its images: {file.name}.")
            continue
        met |= names if files[file] else set()
        entries += annotated + others if with_bare else annotated
        bare += 0 if with_bare else len(others)
    if bare and len({entry.positive for entry in entries}) == 1:
        raise UserError(
            f"There is no negative, unless the {counted(bare, 'image')} without an "
            "annotation are background.\nIf they are, give dataset.unannotated=negative."
        )
    if bare:
        remarks.append(
            f"Left out, having no annotation: {counted(bare, 'image')}. "
            "If they are background, give dataset.unannotated=negative."
        )
    return entries, remarks


def listing_of(
    root: Path,
    entries: list[Entry],
    sources: Sequence[Path],
    remarks: Sequence[str],
    choice: ClassChoice,
    known: Sequence[str],
) -> Listing:
    found = locate({entry.file for entry in entries}, root)
    entries = [entry._replace(file=found.get(entry.file, entry.file)) for entry in entries]
    names = sorted({name for entry in entries for name in entry.positive})
    entries, class_names, chosen = choice.apply(entries, names, (), multi_label=True)
    refuse_lookalikes(class_names, "class", root, known)
    return Listing(
        path=sources[0],
        root=root,
        entries=entries,
        class_names=class_names,
        multi_label=True,
        sources=tuple(sources),
        remarks=(*remarks, *chosen),
    )
