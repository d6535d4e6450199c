"""Find the image files under a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rcl.base.errors import UserError
from rcl.data.dicom import is_dicom

IMAGE_SUFFIXES = {
    *("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp"),
    *("jp2", "pbm", "pgm", "ppm", "dcm", "dicom"),
}
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "dicomdir", "icon\r"}


def contents(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted names of a folder's subfolders and files, without what systems leave there."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name.lower() not in SYSTEM_NAMES:
                    (folders if entry.is_dir() else files).append(entry.name)
    except OSError as error:
        raise UserError(f"Cannot open the folder {folder}: {error.strerror}.") from error
    return sorted(folders), sorted(files)


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder from here down, with its files. Links are followed, but not in circles."""
    if (real := folder.resolve()) not in above:
        folders, files = contents(folder)
        yield folder, files
        for name in folders:
            yield from walk(folder / name, (*above, real))


def image_files(paths: Iterable[str | Path]) -> Iterator[Path]:
    """The files that are named, and the images under the folders that are."""
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            for folder, names in walk(path):
                yield from (folder / name for name in names if is_image(folder, name))
        else:
            yield path


def is_image(folder: Path, name: str) -> bool:
    """Scanners name their DICOM files IM0001 or 1.2.840.17, so those are looked into."""
    suffix = name.rpartition(".")[2].lower()
    return suffix in IMAGE_SUFFIXES or is_dicom(folder / name)
