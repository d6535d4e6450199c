"""Find the image files under a folder. Others, and rcl's own outputs, are counted and left out."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.data.images.decode import HEIC_EXTRA, HEIC_SUFFIXES, IMAGE_SUFFIXES, reads_heic, suffix_of
from rcl.data.images.dicom import is_dicom, is_document
from rcl.data.images.settings import READER_VERSION
from rcl.data.messages import WARNING, Tally
from rcl.record.model_folder import LEDGER

SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "dicomdir", "icon\r"}
REASONS = {  # each with what it counts
    "heic": (f"{WARNING}left out, as HEIC needs {HEIC_EXTRA}", "image"),
    "document": ("Left out, as DICOM reports or directories with no picture", "file"),
    "hidden": ("Left out, as their names begin with a dot", "name"),
    "output": ("Left out, as rcl's own output", "folder"),
}
RUN_NAME = re.compile(r".+-seed\d+-[0-9a-f]{10}")
JOB_LIST = re.compile(r"[0-9a-f]{10}\.json")
DEFAULT_OUT = "outputs"
BESIDE_RUNS = ("report", "wandb")
MAX_DEPTH = 3


class LeftOut:
    def __init__(self) -> None:
        self.tally = Tally()
        self.suffixes: Counter[str] = Counter()  # of the files in no known format

    def formats(self) -> str:
        return some([f"{count:,} {suffix}" for suffix, count in self.suffixes.most_common()])

    def lines(self) -> list[str]:
        lines = [
            f"{reason} ({counted(count, noun)}: {self.tally.names(kind)})."
            for kind, (reason, noun) in REASONS.items()
            if (count := self.tally.counts[kind])
        ]
        unknown = f"Files left out, as no known image format: {self.formats()}."
        return lines + [unknown] * bool(self.suffixes)


def contents(folder: Path, left_out: LeftOut | None = None) -> tuple[list[str], list[str]]:
    """The sorted names of a folder's subfolders and files, without what programs leave there."""
    folders: list[str] = []
    files: list[str] = []
    tally = left_out.tally if left_out else Tally()
    try:
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith("._") or entry.name.lower() in SYSTEM_NAMES:
                    continue
                if entry.name.startswith("."):
                    if entry.is_dir() or suffix_of(entry.name) in IMAGE_SUFFIXES:
                        tally.add("hidden", entry.path)
                elif not entry.is_dir():
                    files.append(entry.name)
                elif is_output(folder / entry.name):
                    tally.add("output", entry.path)
                else:
                    folders.append(entry.name)
    except OSError as error:
        raise UserError(f"Cannot open the folder {folder}: {error.strerror}.") from error
    return folders, files


def walk(
    folder: Path, above: tuple[Path, ...] = (), left_out: LeftOut | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder from here down, with its files. Links are followed, but not in circles."""
    if (real := folder.resolve()) not in above:
        folders, files = contents(folder, left_out)
        yield folder, files
        for name in folders:
            yield from walk(folder / name, (*above, real), left_out)


def image_files(paths: Iterable[str | Path], left_out: LeftOut | None = None) -> Iterator[Path]:
    """The files that are named, and the images under the folders that are."""
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            for folder, names in walk(path, left_out=left_out):
                yield from (folder / name for name in names if is_image(folder, name, left_out))
        elif is_dicom(path) and is_document(path):  # as a shell's * names them
            (left_out or LeftOut()).tally.add("document", path)
        else:
            yield path


def is_image(
    folder: Path, name: str, left_out: LeftOut | None = None, version: int = READER_VERSION
) -> bool:
    """Scanners name their DICOM files IM0001 or 1.2.840.17, so those are looked into."""
    suffix = suffix_of(name)
    if suffix in IMAGE_SUFFIXES and suffix not in ("dcm", "dicom", "avif"):
        return True
    reason = None
    if suffix in ("avif", *HEIC_SUFFIXES) and version > 1:
        if suffix == "avif" or reads_heic():
            return True
        reason = "heic"
    elif is_dicom(folder / name):
        if not is_document(folder / name):
            return True
        reason = "document"
    if left_out and reason:
        left_out.tally.add(reason, folder / name)
    elif left_out:
        left_out.suffixes[Path(name).suffix.lower() or "without a suffix"] += 1
    return False


def is_output(folder: Path, depth: int = 0) -> bool:
    """A run, a model, a sweep's files, a cache, or a folder that is there to hold such ones."""
    if is_written_whole(folder):
        return True
    with suppress(OSError):
        if folder.name in BESIDE_RUNS:
            return any(map(is_written_whole, folder.parent.iterdir()))
        below = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if suffix_of(entry.name) in IMAGE_SUFFIXES:
                    return False
                if entry.is_dir() and entry.name[0] != "." and entry.name not in BESIDE_RUNS:
                    below.append(folder / entry.name)
        found = (depth < MAX_DEPTH and is_output(part, depth + 1) for part in below)
        if folder.name == DEFAULT_OUT:
            return any(found) or not any(folder.iterdir())
        return bool(below) and all(found)
    return False


def is_written_whole(folder: Path) -> bool:
    with suppress(OSError):
        if folder.name == "sweeps":
            return any(JOB_LIST.fullmatch(file.name) for file in folder.iterdir())
        marks = (("config.yaml", "stream.json"), ("pixels.u8", "index.json"), (LEDGER,))
        return bool(RUN_NAME.fullmatch(folder.name)) or any(
            all((folder / name).exists() for name in names) for names in marks
        )
    return False
