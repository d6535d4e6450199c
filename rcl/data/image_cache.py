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
from typing import BinaryIO

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image
from rich import get_console
from rich.progress import track

from rcl.data.decode import decode
from rcl.errors import UserError
from rcl.files import DamagedFileError, read_json, stamp_names, write_json

INDEX_FORMAT = 1
BATCH_IMAGES = 2000
NAMED_FILES = 5

Index = dict[str, list[int]]  # by file name: its row, size and modification time


class ImageCache:
    """Files are named by their path under `root`."""

    def __init__(self, root: Path, cache_root: Path, *, side: int, channels: int) -> None:
        self.root, self.shape = root, (side, side, channels)
        place = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:10]
        self.folder = cache_root / f"{root.name}-{side}x{channels}-{place}"
        self.pixels, self.index = self.folder / "pixels.u8", self.folder / "index.json"

    def load(self, names: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """All cached images, mapped, and the row of each of these files."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                index = self._read_index()
                stamps: Index = {name: [] for name in names}
                stamps |= stamp_names(names, self.root)
                stale = {n: s for n, s in stamps.items() if n not in index or index[n][1:] != s}
                if stale:
                    self._add(stale, index)
                shape = (self._rows_on_disk(), *self.shape)
                mapped = np.memmap(self.pixels, np.uint8, "r", shape=shape)
        except OSError as error:
            raise UserError(
                f"Cannot write the image cache {self.folder}: {error.strerror}.\n"
                "Make room there, or set cache_root to another folder."
            ) from error
        return mapped, np.array([index[name][0] for name in names], dtype=np.int64)

    def _rows_on_disk(self) -> int:
        return self.pixels.stat().st_size // math.prod(self.shape) if self.pixels.exists() else 0

    def _read_index(self) -> Index:
        with suppress(DamagedFileError):  # a cache that is lost or cut short is made again
            rows, index = self._rows_on_disk(), read_json(self.index, INDEX_FORMAT)["files"]
            return {name: entry for name, entry in index.items() if entry[0] < rows}
        return {}

    def _add(self, stamps: Index, index: Index) -> None:
        faults, row = [], max((entry[0] + 1 for entry in index.values()), default=0)
        self.pixels.touch()
        with self.pixels.open("r+b") as file:
            self._commit(file, index)  # so that no lost row's entry comes to mean another image
            file.seek(row * math.prod(self.shape))
            for done, (name, image) in enumerate(self._decoded(list(stamps)), start=1):
                if isinstance(image, str):
                    faults.append(f"{self.root / name} ({image})")
                else:
                    file.write(image.tobytes())
                    index[name], row = [row, *stamps[name]], row + 1
                if done % BATCH_IMAGES == 0 or done == len(stamps):
                    self._commit(file, index)
        if faults:
            raise self._refusal(faults)

    def _commit(self, file: BinaryIO, index: Index) -> None:
        file.flush()
        os.fsync(file.fileno())
        write_json({"files": index}, self.index, INDEX_FORMAT, indent=None)

    def _decoded(self, names: list[str]) -> Iterator[tuple[str, NDArray[np.uint8] | str]]:
        """Each file's pixels, or why it has none."""

        def attempt(name: str) -> tuple[str, NDArray[np.uint8] | str]:
            try:
                return name, decode(self.root / name, *self.shape[1:])
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                return name, getattr(error, "strerror", None) or str(error).partition(" file '")[0]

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
