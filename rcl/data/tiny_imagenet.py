"""Tiny ImageNet (Le and Yang, 2015). Its labelled `val` images are the test set."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcl.base.errors import UserError
from rcl.data.download import Archive, install
from rcl.data.image_set import ImageSet, Rows
from rcl.data.images.cache import ImageCache
from rcl.data.location import find_cache_root, find_data_root
from rcl.data.long_tail import long_tailed_stream
from rcl.data.stream import Stream

ARCHIVE = Archive(
    url="http://cs231n.stanford.edu/tiny-imagenet-200.zip",
    md5="90528d7ca1a48142e341f4ef8d21d0de",
    folder="tiny-imagenet-200",
)
CLASSES = 200
IMAGES_PER_CLASS = {"train": 500, "val": 50}
SIDE = 64
REMEDY = f"Restore it, or delete {ARCHIVE.folder} from data_root to download the set again."


def tinyimagenet_lt(
    *, data_root: str | Path | None = None, cache_root: str | Path | None = None, **cut: Any
) -> Stream:
    """Takes the settings of `long_tailed_stream`."""
    source = read_tiny_imagenet(find_data_root(data_root), find_cache_root(cache_root))
    cut = {"tasks": 10, "head_size": 500} | cut
    return long_tailed_stream("tinyimagenet_lt", source, **cut)


@dataclass(frozen=True)
class ImageFiles:
    cache: ImageCache
    names: list[str]

    def __getitem__(self, rows: Rows) -> NDArray[np.uint8]:
        mapped, places = self.cache.load([self.names[row] for row in rows])
        return np.asarray(mapped[places])


def read_tiny_imagenet(root: Path, cache_root: Path) -> ImageSet:
    folder = root if root.name == ARCHIVE.folder else root / ARCHIVE.folder
    if not folder.exists():
        install(ARCHIVE, folder.parent)
    wnids = sorted({fields[0] for fields in read_lines(folder / "wnids.txt")})
    if len(wnids) != CLASSES:
        raise UserError(
            f"{folder / 'wnids.txt'} lists {len(wnids)} classes, not {CLASSES}.\n{REMEDY}"
        )
    words = {fields[0]: " ".join(fields[1:]) for fields in read_lines(folder / "words.txt")}
    train, test = (labelled_files(folder, part, wnids) for part in IMAGES_PER_CLASS)
    names = [*train, *test]
    return ImageSet(
        class_names=tuple(words.get(wnid, wnid).partition(",")[0] for wnid in wnids),
        images=ImageFiles(ImageCache(folder, cache_root, side=SIDE, channels=3), names),
        classes=np.array([*train.values(), *test.values()]),
        is_test=np.arange(len(names)) >= len(train),
        mean=(0.4802, 0.4480, 0.3975),
        std=(0.2770, 0.2691, 0.2821),
        sources=(folder / "wnids.txt", *folder.glob("val/*.txt"), *map(folder.joinpath, names)),
    )


def labelled_files(folder: Path, part: str, wnids: list[str]) -> dict[str, int]:
    """Each image's class, in the order of the bare file names, wherever the files have been moved.

    The class is a folder on the image's path or, failing that, comes from the annotations.
    """
    numbers = {wnid: number for number, wnid in enumerate(wnids)}
    annotations = folder / part / "val_annotations.txt"
    noted = {f[0]: f[1:2] for f in read_lines(annotations)} if annotations.exists() else {}
    found: dict[str, tuple[str, int]] = {}
    for directory, _, files in os.walk(folder / part, followlinks=True):
        steps = Path(directory).relative_to(folder).parts
        for name in files:
            if name.lower().endswith(".jpeg") and not name.startswith("."):
                clues = [clue for clue in (*steps, *noted.get(name, ())) if clue in numbers]
                if clues:
                    found[name] = "/".join([*steps, name]), numbers[clues[0]]
    counts = Counter(number for _, number in found.values())
    for wnid, number in numbers.items():
        if counts[number] != IMAGES_PER_CLASS[part]:
            hint = ", by class folder or val_annotations.txt" if part == "val" else ""
            raise UserError(
                f"{folder / part} has {counts[number]} images of class {wnid}{hint}, where "
                f"Tiny ImageNet has {IMAGES_PER_CLASS[part]}.\n{REMEDY}"
            )
    return dict(found[name] for name in sorted(found))


def read_lines(file: Path) -> list[list[str]]:
    """The fields of each line that has any."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UserError(f"Cannot read {file}: {cause}.\n{REMEDY}") from error
    return [line.split() for line in lines if line.strip()]
