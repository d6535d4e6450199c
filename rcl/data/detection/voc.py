"""PASCAL VOC (Everingham et al., 2010), and annotations that are kept in its format."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from rcl.base.errors import UserError
from rcl.data.own.listing import Entry, clean_name
from rcl.data.split_names import bare_name, split_named

Labels = dict[str, set[str]]  # the classes of each image's id
MARKED = re.compile(r"\S+\s+(1|0|-1)")


class Annotations(NamedTuple):
    entries: list[Entry]  # each named by its id
    sources: list[Path]
    unlisted: list[str]  # annotated, and in none of the splits' lists


def read_voc(root: Path) -> Annotations:
    parts = {path: split_named(path.name) for path in sorted(root.glob("*")) if path.is_dir()}
    if inner := {path: s for path, s in parts.items() if s and child(path, "Annotations").is_dir()}:
        read = {path: read_layout(path) for path in inner}
        entries = [
            entry._replace(file=f"{path.name}/{entry.file}", split=inner[path])
            for path, part in read.items()
            for entry in part.entries
        ]
        sources = [source for part in read.values() for source in part.sources]
        return Annotations(entries, sources, [n for part in read.values() for n in part.unlisted])
    return read_layout(root)


def read_layout(root: Path) -> Annotations:
    """An image's split is that of its list, or else of a folder that it lies in."""
    lists = id_lists(root)
    folder = child(root, "Annotations") if child(root, "Annotations").is_dir() else root
    files = [f for f in sorted(folder.rglob("*")) if f.suffix.lower() == ".xml"]
    files = [file for file in files if not file.name.startswith(".")]
    if files:
        labels = {
            file.relative_to(folder).with_suffix("").as_posix(): classes_in(file) for file in files
        }
    else:
        main = child(child(root, "ImageSets"), "Main")
        files = [file for split in ("trainval", "test") for file in main.glob(f"*_{split}.txt")]
        labels = listed_classes(sorted(files))
    if not labels:
        raise UserError(
            f"{root} holds no VOC annotation. Give the folder that has Annotations and JPEGImages."
        )
    splits = splits_in(lists)
    if missing := sorted(splits.keys() - labels.keys()):
        raise UserError(
            f"{len(missing):,} of the images in {next(iter(lists)).parent} have no annotation, "
            f"such as {missing[0]}.\nUnpack all of the data set, or take those lines out."
        )
    pictures = child(root, "JPEGImages")
    prefix = f"{pictures.name}/" if pictures.is_dir() else ""
    entries = [
        Entry(prefix + name, tuple(sorted(labels[name])), split=splits.get(name) or split_of(name))
        for name in splits or labels
    ]
    unlisted = sorted(labels.keys() - splits.keys()) if splits else []
    return Annotations(entries, [folder, *files, *lists], unlisted)


def child(folder: Path, name: str) -> Path:
    """In any capitals."""
    found = (path for path in sorted(folder.glob("*")) if path.name.lower() == name.lower())
    return next(found, folder / name)


def split_of(name: str) -> str:
    return next(filter(None, map(split_named, name.split("/")[:-1])), "")


def classes_in(file: Path) -> set[str]:
    """Without the objects that are marked as difficult, and without the parts of objects."""
    try:
        annotation = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"Cannot read {file}: {error}. Correct it, or take it out.") from error
    if annotation.tag != "annotation":
        raise UserError(f"{file} is not a VOC annotation. Take it out of the folder.")
    names = {
        clean_name(each.findtext("name", ""))
        for each in annotation.findall("object")
        if each.findtext("difficult", "").strip().lower() not in ("1", "true")
    }
    if "" in names:
        raise UserError(f"{file} has an object without a name. Give it its class.")
    return names


def listed_classes(files: list[Path]) -> Labels:
    """A class's list marks each image with 1, with -1, or with 0 for difficult objects only."""
    labels: Labels = defaultdict(set)
    for file in files:
        for line in lines_of(file):
            name, *marks = line.rsplit(maxsplit=1)
            if marks not in (["1"], ["0"], ["-1"]):
                raise UserError(f"{file} has the line '{line[:80]}'. Give an id, and 1, 0 or -1.")
            labels[name] |= {clean_name(file.stem.rpartition("_")[0])} if marks == ["1"] else set()
    return labels


def id_lists(root: Path) -> dict[Path, list[str]]:
    """Without the classes' lists, which have a mark on each line."""
    sets = child(root, "ImageSets")
    folder = child(sets, "Main") if child(sets, "Main").is_dir() else sets
    files = [file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() == ".txt"]
    lists = {file: lines_of(file) for file in files}
    return {file: ids for file, ids in lists.items() if ids and not MARKED.fullmatch(ids[0])}


def splits_in(lists: dict[Path, list[str]]) -> dict[str, str]:
    """As in the field, all of trainval trains."""
    both = [name for file in lists if bare_name(file.stem) == "trainval" for name in lists[file]]
    splits, in_both = dict.fromkeys(both, "train"), {*both}
    for file in lists:
        split = split_named(file.stem)
        for name in lists[file] if split else ():
            is_part = name in in_both and split != "test"
            if not is_part and splits.setdefault(name, split) != split:
                raise UserError(f"{file.parent} has {name} in two splits. Take it out of one.")
    if strange := [file for file in lists if len(lists) > 1 and {*lists[file]} - splits.keys()]:
        raise UserError(
            f"{strange[0]} lists images, and its name says no split. "
            "Name it train, val, trainval or test, or move it away."
        )
    return splits


def lines_of(file: Path) -> list[str]:
    try:
        return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from error
