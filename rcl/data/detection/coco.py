"""MS-COCO (Lin et al., 2014), and annotations that are kept in its format."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError
from rcl.base.wording import some
from rcl.data.own.listing import Entry, clean_name, without_zero_fraction
from rcl.data.split_names import split_named

YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")


def annotation_files(root: Path) -> list[Path]:
    files = sorted(
        [*root.glob("annotations/instances_*.json"), *root.glob("*/_annotations.coco.json")]
    )
    if not files:
        raise UserError(
            f"{root} has no annotations/instances_SPLIT.json. Give the folder that holds "
            "annotations, or one JSON file in COCO's format."
        )
    return files


def splits_of_year(files: list[Path], year: int | None) -> dict[Path, str]:
    """Each file's split, where its name or its folder's says one. Without a test set, val is it."""
    years = {file: int(found[0]) for file in files if (found := YEAR.search(file.stem))}
    present = sorted({*years.values()})
    if present and (year not in present if year else len(present) > 1):
        lacking = f", and not of {year}" if year else ""
        raise UserError(
            f"{files[0].parent} has annotations of {some(present)}{lacking}. "
            f"Give dataset.year={present[-1]}."
        )
    splits = {f: split_named(set_name(f)) for f in files if not year or years.get(f, year) == year}
    if "test" in splits.values():
        return splits
    return {file: "test" if split == "val" else split for file, split in splits.items()}


def set_name(file: Path) -> str:
    is_named = file.stem.startswith("instances_")
    return file.stem.removeprefix("instances_") if is_named else file.parent.name


def read_coco(file: Path, root: Path, split: str) -> tuple[list[Entry], list[Entry]]:
    """The images that have an annotation, and the others."""
    try:
        content = json.loads(file.read_bytes(), object_hook=without_outline)
        names = by_id(file, "categories", content, category_name)
        paths = by_id(file, "images", content, lambda each: each["file_name"].replace("\\", "/"))
        objects: dict[str, set[str]] = defaultdict(set)
        crowds: dict[str, set[str]] = defaultdict(set)
        for each in content["annotations"]:
            found = crowds if is_crowd(each) else objects
            found[paths[id_text(each["image_id"])]].add(names[id_text(each["category_id"])])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks the key or the id {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"Cannot read {file}: {cause}.\nGive a whole JSON file in UTF-8, with COCO's images, "
            "annotations and categories."
        ) from error
    folders = (set_name(file), f"images/{set_name(file)}", "images")
    prefix = next((f"{folder}/" for folder in folders if (root / folder).is_dir()), "")

    def entry(path: str) -> Entry:
        is_whole = path.startswith(prefix) or ":" in path or path[:1] == "/"
        own = tuple(sorted(objects[path]))
        crowded = tuple(sorted(crowds[path] - objects[path]))
        return Entry(path if is_whole else prefix + path, own, split=split, crowds=crowded)

    annotated = objects.keys() | crowds.keys()
    return [*map(entry, sorted(annotated))], [*map(entry, sorted({*paths.values()} - annotated))]


def by_id(
    file: Path, key: str, content: dict[str, Any], name_of: Callable[[Any], str]
) -> dict[str, str]:
    names: dict[str, str] = {}
    for each in content[key]:
        name = name_of(each)
        if (first := names.setdefault(id_text(each["id"]), name)) != name:
            raise UserError(
                f"{file} gives the id {each['id']} to two {key}, {first} and {name}, so its "
                "annotations may mean either.\nGive each its own id, also in joined exports."
            )
    return names


def id_text(number: object) -> str:
    """Programs write one id as 7, 7.0 and "7"."""
    return without_zero_fraction(str(number).strip())


def category_name(category: dict[str, Any]) -> str:
    name = "" if category["name"] is None else clean_name(str(category["name"]))
    if not name:
        raise ValueError(f"the category {category['id']} has no name")
    return name


def is_crowd(annotation: dict[str, Any]) -> bool:
    flag = annotation.get("iscrowd") or 0
    if flag not in (0, 1, "0", "1"):
        raise ValueError(f"iscrowd is {flag!r} in image {annotation['image_id']}, not 0 or 1")
    return flag in (1, "1")


def without_outline(part: dict[str, Any]) -> dict[str, Any]:
    """The outlines are most of a file, and would take gigabytes."""
    part.pop("segmentation", None)
    return part
