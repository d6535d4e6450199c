"""PASCAL VOC (Everingham et al., 2010), and annotations that are kept in its format."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from rcl.base.errors import UserError
from rcl.data.own.listing import Entry, clean_name

Labels = dict[str, set[str]]  # the classes of each image's id


def read_voc(root: Path) -> tuple[list[Entry], list[Path]]:
    """An entry for each image, named by its id, and the files that were read."""
    lists = root / "ImageSets" / "Main"
    folder = root / "Annotations" if (root / "Annotations").is_dir() else root
    files = [f for f in sorted(folder.rglob("*")) if f.suffix.lower() == ".xml"]
    files = [file for file in files if not file.name.startswith(".")]
    if files:
        labels = {
            file.relative_to(folder).with_suffix("").as_posix(): classes_in(file) for file in files
        }
    else:
        files = [file for split in ("trainval", "test") for file in lists.glob(f"*_{split}.txt")]
        labels = listed_classes(sorted(files))
    if not labels:
        raise UserError(
            f"{root} holds no VOC annotation. Give the folder that has Annotations and JPEGImages."
        )
    splits, split_files = splits_in(lists)
    if missing := sorted(splits.keys() - labels.keys()):
        raise UserError(
            f"{len(missing):,} of the images in {lists} have no annotation, such as {missing[0]}.\n"
            "Unpack all of the data set, or take those lines out."
        )
    images = "JPEGImages/" if (root / "JPEGImages").is_dir() else ""
    entries = [
        Entry(images + name, tuple(sorted(labels[name])), split=splits.get(name, ""))
        for name in splits or labels
    ]
    return entries, [folder, *files, *split_files]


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


def splits_in(lists: Path) -> tuple[dict[str, str], list[Path]]:
    """As in the field, all of trainval trains."""
    has_both = (lists / "trainval.txt").exists()
    named = {"trainval": "train"} if has_both else {"train": "train", "val": "val"}
    files = {lists / f"{name}.txt": split for name, split in (named | {"test": "test"}).items()}
    files = {file: split for file, split in files.items() if file.exists()}
    splits: dict[str, str] = {}
    for file, split in files.items():
        for name in lines_of(file):
            if splits.setdefault(name, split) != split:
                raise UserError(f"{lists} has {name} in two splits. Take it out of one.")
    return splits, list(files)


def lines_of(file: Path) -> list[str]:
    try:
        return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from error
