"""Read a folder for each class, with or without train, val and test above them."""

from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.data.images.settings import READER_VERSION
from rcl.data.messages import printable_errors
from rcl.data.own.choice import ALL_CLASSES, ClassChoice
from rcl.data.own.files import LeftOut, contents, is_image, walk
from rcl.data.own.listing import Earlier, Entry, Listing, clean_name, refuse_lookalikes
from rcl.data.own.sheet import MAX_ROWS
from rcl.data.split_names import SPLIT_NAMES


@printable_errors()
def read_folders(
    root: Path,
    earlier: Earlier | None = None,
    choice: ClassChoice = ALL_CLASSES,
    version: int = READER_VERSION,
) -> Listing:
    classes = class_folders(root, for_multi_label=bool(earlier and earlier.multi_label))
    sources = [*dict.fromkeys([root, *(root / name for name in split_folders(root))])]
    entries: list[Entry] = []
    left_out = LeftOut()
    for folder in sources:
        for file in contents(folder, left_out)[1]:
            is_image(folder, file, left_out)  # which counts it
    for top, (split, name) in classes.items():
        for folder, files in walk(top, left_out=left_out):
            sources.append(folder)
            prefix, positive = folder.relative_to(root).as_posix(), (name,)
            images = (file for file in files if is_image(folder, file, left_out, version))
            entries += (Entry(f"{prefix}/{file}", positive, split=split) for file in images)
            if len(entries) > MAX_ROWS:
                raise UserError(f"{root} has more than {MAX_ROWS:,} images, which is the limit.")
    refuse_undecodable([*(entry.file for entry in entries), *map(str, sources)])
    if not entries and left_out.lines():
        raise UserError(f"{root} holds no image that rcl reads.\n{' '.join(left_out.lines())}")
    known, found = earlier.class_names if earlier else (), {name for _, name in classes.values()}
    entries, class_names, remarks = choice.apply(entries, sorted(found), known, multi_label=False)
    kept = {*class_names}
    refuse_lookalikes([n for _, n in classes.values() if n in kept], "class", root, known)
    return Listing(
        path=root,
        root=root,
        entries=entries,
        class_names=class_names,
        multi_label=False,
        sources=tuple(sources),
        remarks=(*left_out.lines(), *remarks),
    )


@printable_errors()
def class_folders(root: Path, *, for_multi_label: bool) -> dict[Path, tuple[str, str]]:
    """Each class folder's split and class."""
    if not root.is_dir():
        remedy = "For a label table, use dataset=table." if root.exists() else "Check the path."
        raise UserError(f"{root} is not a folder. {remedy}")
    if for_multi_label:
        raise UserError(
            f"The model is multi-label, and the folders of {root} give an image one class only. "
            "Give a label table."
        )
    classes: dict[Path, tuple[str, str]] = {}
    for top, split in (split_folders(root) or {"": ""}).items():
        folders, files = contents(root / top)
        if loose := [file for file in files if is_image(root / top, file)]:
            raise UserError(
                f"{root / top} has {counted(len(loose), 'image')} outside any class folder: "
                f"{some(loose, 3)}.\nPut each in its class's folder, or use dataset=table."
            )
        classes |= {root / top / name: (split, clean_name(name)) for name in folders}
    if not classes:
        raise UserError(f"{root} has no class folder. Make one for each class, with its images.")
    return classes


def split_folders(root: Path) -> dict[str, str]:
    """Each top folder's split, or nothing if those are classes. A class may be called train."""
    names = contents(root)[0]
    splits = {
        name: SPLIT_NAMES[key] for name in names if (key := name.strip().lower()) in SPLIT_NAMES
    }
    others = [name for name in names if name not in splits]
    if others and any(contents(root / name)[0] for name in splits):
        raise UserError(
            f"{root} has {some(others, 5)} beside {some(splits)}, so its folders may be splits or "
            "classes.\nKeep only train, val and test there, or only class folders."
        )
    return {} if others else splits


def refuse_undecodable(names: list[str]) -> None:
    """Such a name could not be written to the run's record."""
    if odd := [name for name in names if name.encode(errors="replace").decode() != name]:
        raise UserError(f"These names are not UTF-8: {some([*map(ascii, odd)], 5)}. Rename them.")
