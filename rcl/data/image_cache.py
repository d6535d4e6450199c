"""Image files, decoded once into a memory-mapped cache.

The cache is one file of pixels that only grows, and an index that says which row holds which
version of which file. The index is replaced whole, after its rows are on disk. So a kill costs one
batch at most, and a running job's rows never change under it.
"""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from rich import get_console
from rich.progress import track

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError, read_json, stamp_names, write_json
from rcl.data.decode import decode, why_unreadable
from rcl.data.dicom import patient_of

INDEX_FORMAT = 1
BATCH_IMAGES = 2000
NAMED_FILES = 5
DIGEST_DIGITS = 24

Index = dict[str, list[Any]]  # by file name: its row, size, modification time and Identity
Decoded = tuple[NDArray[np.uint8], "Identity"]


class Identity(NamedTuple):
    digest: str  # of the file
    likeness: str  # of its cached pixels, which a copy in another format shares
    patient: str  # of a DICOM file


def file_digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:DIGEST_DIGITS]


class ImageCache:
    """Files are named by their path under `root`."""

    def __init__(
        self, root: Path, cache_root: Path, *, side: int, channels: int, fit: str = "stretch"
    ) -> None:
        self.root, self.shape, self.fit = root, (side, side, channels), fit
        place = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:10]
        form = f"{side}x{channels}" + f"-{fit}" * (fit != "stretch")
        self.folder = cache_root / f"{root.name[:50]}-{form}-{place}"
        self.pixels, self.index = self.folder / "pixels.u8", self.folder / "index.json"

    def load(self, names: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """All cached images, mapped, and the row of each of these files."""
        mapped, entries = self._load(names, needs_identity=False)
        return mapped, np.array([entry[0] for entry in entries], dtype=np.int64)

    def load_identified(
        self, names: Sequence[str]
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64], list[Identity]]:
        mapped, entries = self._load(names, needs_identity=True)
        rows = np.array([entry[0] for entry in entries], dtype=np.int64)
        return mapped, rows, [Identity(*entry[3:]) for entry in entries]

    def _load(
        self, names: Sequence[str], *, needs_identity: bool
    ) -> tuple[NDArray[np.uint8], list[list[Any]]]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                index = self._read_index()
                stamps: Index = {name: [] for name in names}
                stamps |= stamp_names(names, self.root)
                stale = {
                    name: stamp
                    for name, stamp in stamps.items()
                    if name not in index
                    or index[name][1:3] != stamp
                    or (needs_identity and not index[name][3:])  # an earlier release took none
                }
                if stale:
                    self._add(stale, index)
                shape = (self._rows_on_disk(), *self.shape)
                mapped = np.memmap(self.pixels, np.uint8, "r", shape=shape)
        except OSError as error:
            raise UserError(
                f"Cannot write the image cache {self.folder}: {error.strerror}.\n"
                "Make room there, or set cache_root to another folder."
            ) from error
        return mapped, [index[name] for name in names]

    def _rows_on_disk(self) -> int:
        return self.pixels.stat().st_size // math.prod(self.shape) if self.pixels.exists() else 0

    def _read_index(self) -> Index:
        with suppress(DamagedFileError):  # a cache that is lost or cut short is made again
            rows, index = self._rows_on_disk(), read_json(self.index, INDEX_FORMAT)["files"]
            return {name: entry for name, entry in index.items() if entry[0] < rows}
        return {}

    def _add(self, stamps: Index, index: Index) -> None:
        faults, row = [], max((entry[0] + 1 for entry in index.values()), default=0)
        due = BATCH_IMAGES
        self.pixels.touch()
        with self.pixels.open("r+b") as file:
            self._commit(file, index)  # so that no lost row's entry comes to mean another image
            file.seek(row * math.prod(self.shape))
            for done, (name, image) in enumerate(self._decoded(list(stamps)), start=1):
                if isinstance(image, str):
                    faults.append(f"{self.root / name} ({image})")
                else:
                    file.write(image[0].tobytes())
                    index[name], row = [row, *stamps[name], *image[1]], row + 1
                if done in (due, len(stamps)):
                    self._commit(file, index)
                    # Each commit writes the whole index, so they thin out as it grows.
                    due += max(BATCH_IMAGES, len(index) // 4)
        if faults:
            raise self._refusal(faults)

    def _commit(self, file: BinaryIO, index: Index) -> None:
        file.flush()
        os.fsync(file.fileno())
        write_json({"files": index}, self.index, INDEX_FORMAT, indent=None)

    def _decoded(self, names: list[str]) -> Iterator[tuple[str, Decoded | str]]:
        """Each file's pixels, or why it has none."""

        def attempt(name: str) -> tuple[str, Decoded | str]:
            file = self.root / name
            try:
                pixels = decode(file, *self.shape[1:], self.fit)
                likeness = hashlib.sha256(pixels.tobytes()).hexdigest()[:DIGEST_DIGITS]
                return name, (pixels, Identity(file_digest(file), likeness, patient_of(file)))
            except Exception as error:  # each format's decoder has errors of its own
                return name, why_unreadable(error)

        console = get_console()
        line = f"Decoding {len(names):,} images into {self.folder}"
        console.print(line, markup=False, highlight=False, soft_wrap=True)
        shown = track(names, "", console=console, transient=True, disable=not console.is_terminal)
        queue = iter(shown)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            while batch := list(islice(queue, 256)):
                yield from pool.map(attempt, batch)

    def _refusal(self, faults: list[str]) -> UserError:
        named = ", ".join(faults[:NAMED_FILES])
        if len(faults) > NAMED_FILES:
            listing = self.folder / "unreadable.txt"
            listing.write_text("".join(f"{fault}\n" for fault in faults), encoding="utf-8")
            named += f" and {len(faults) - NAMED_FILES:,} more, all listed in {listing}"
        return UserError(
            f"Cannot read {len(faults):,} image{'s' * (len(faults) > 1)}: {named}.\n"
            "Restore those files and repeat the command: the others stay decoded."
        )
