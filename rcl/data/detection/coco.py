"""MS-COCO (Lin et al., 2014), and annotations that are kept in its format."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError
from rcl.data.own.listing import SPLIT_NAMES, Entry, clean_name


def annotation_files(root: Path, year: int) -> dict[Path, str]:
    """Each file's split, where its name or its folder's says one. Without a test set, val is it."""
    files = sorted(
        [*root.glob("annotations/instances_*.json"), *root.glob("*/_annotations.coco.json")]
    )
    files = [file for file in files if file.stem.endswith(str(year))] or files
    if not files:
        raise UserError(
            f"{root} has no annotations/instances_SPLIT.json. Give the folder that holds "
            "annotations, or one JSON file in COCO's format."
        )
    splits = {
        file: SPLIT_NAMES.get(re.sub(r"\d", "", set_name(file)).lower(), "") for file in files
    }
    if "test" in splits.values():
        return splits
    return {file: "test" if split == "val" else split for file, split in splits.items()}


def set_name(file: Path) -> str:
    is_named = file.stem.startswith("instances_")
    return file.stem.removeprefix("instances_") if is_named else file.parent.name


def read_coco(file: Path, root: Path, split: str) -> tuple[list[Entry], int]:
    """The images that have an annotation, and the number of the others."""
    try:
        content = json.loads(file.read_bytes(), object_hook=without_outline)
        names = {each["id"]: category_name(each) for each in content["categories"]}
        paths = {each["id"]: each["file_name"].replace("\\", "/") for each in content["images"]}
        objects: dict[str, set[str]] = defaultdict(set)
        crowds: dict[str, set[str]] = defaultdict(set)
        for each in content["annotations"]:
            found = crowds if is_crowd(each) else objects
            found[paths[each["image_id"]]].add(names[each["category_id"]])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks the key or the id {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"Cannot read {file}: {cause}.\nGive a whole JSON file in UTF-8, with COCO's images, "
            "annotations and categories."
        ) from error
    folders = (set_name(file), f"images/{set_name(file)}", "images")
    prefix = next((f"{folder}/" for folder in folders if (root / folder).is_dir()), "")
    entries = [
        Entry(
            path if path.startswith(prefix) or ":" in path or path[:1] == "/" else prefix + path,
            tuple(sorted(objects[path])),
            split=split,
            crowds=tuple(sorted(crowds[path] - objects[path])),
        )
        for path in sorted(objects.keys() | crowds.keys())
    ]
    return entries, len({*paths.values()}) - len(entries)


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
