"""Image files, decoded once into a memory-mapped cache that follows their changes."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich import get_console
from rich.progress import track

from rcl.base.errors import UserError
from rcl.base.files import DIGEST_DIGITS, file_digest
from rcl.base.wording import counted, printable, some
from rcl.data.images.cache_files import INDEX_FORMAT, CacheFiles, Stamp, stamp_of
from rcl.data.images.decode import Reading, read_image, why_unreadable
from rcl.data.images.dicom import patient_of
from rcl.data.images.settings import DEFAULT_DECODING, Decoding

BATCH_IMAGES = 2000
NAMED_FILES = 5
MAX_THREADS = 32
MISSING = "No such file"

Decoded = tuple[NDArray[np.uint8], "Identity", Reading]


class Identity(NamedTuple):
    digest: str  # of the file
    likeness: str  # of its cached pixels, which a copy in another format shares
    patient: str  # of a DICOM file


def likeness_of(pixels: NDArray[np.uint8]) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:DIGEST_DIGITS]


class Cached(NamedTuple):
    pixels: NDArray[np.uint8]  # of all cached images, mapped
    rows: NDArray[np.int64]  # this and the rest are by requested file
    identities: list[Identity]
    readings: list[Reading]


class ImageCache:
    """Files are named by their path under `root`."""

    def __init__(
        self,
        root: Path,
        cache_root: Path,
        *,
        side: int,
        channels: int,
        fit: str = "stretch",
        decoding: Decoding = DEFAULT_DECODING,
    ) -> None:
        self.root, self.shape, self.fit, self.decoding = root, (side, side, channels), fit, decoding
        self.place = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:10]
        rules = hashlib.sha256(repr((INDEX_FORMAT, decoding.saved())).encode()).hexdigest()[:8]
        self.folder = cache_root / f"{root.name[:50]}-{side}x{channels}-{fit}-{self.place}-{rules}"
        self.files = CacheFiles(self.folder, math.prod(self.shape))

    def load(self, names: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """All cached images, mapped, and the row of each of these files."""
        return self.read(names)[:2]

    def read(self, names: Sequence[str], if_missing: str = "Put missing files back.") -> Cached:
        files = self.files
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with files.lock:
                files.read_index()
                is_new = not files.index
                faults = self._add(self._changed(names))
                if files.forget_changed(self.root, frozenset(names)) or is_new:
                    self._clean_other_forms()
                if faults:
                    raise self._refusal(faults, if_missing)
                mapped = self._mapped()
        except OSError as error:
            raise UserError(
                f"Cannot write the image cache {self.folder}: {error.strerror}.\n"
                "Make room there, or set cache_root to another folder."
            ) from error
        entries = [files.index[name] for name in names]
        return Cached(
            mapped,
            np.array([entry[0] for entry in entries], dtype=np.int64),
            [Identity(*entry[2]) for entry in entries],
            [Reading(*entry[3]) for entry in entries],
        )

    def _mapped(self) -> NDArray[np.uint8]:
        shape = (self.files.rows_on_disk, *self.shape)
        return np.memmap(self.files.pixels, np.uint8, "r", shape=shape)

    def _clean_other_forms(self) -> None:
        """The same files may be cached at other sizes too."""
        for folder in {*self.folder.parent.glob(f"*-{self.place}-*")} - {self.folder}:
            other = CacheFiles(folder)
            with suppress(OSError, UserError), other.lock.acquire(blocking=False):
                other.read_index()
                other.forget_changed(self.root)

    def _changed(self, names: Sequence[str]) -> dict[str, Stamp]:
        """The files to decode. Where a stamp leaves doubt, the content decides."""
        changed, restamped, start, index = {}, False, str(self.root), self.files.index
        pixels = np.asarray(self._mapped()) if index else np.zeros(0, np.uint8)
        for name in dict.fromkeys(names):
            stamp, entry = stamp_of(os.path.join(start, name)), index.get(name)  # noqa: PTH118
            if entry and likeness_of(pixels[entry[0]]) == entry[2][1]:
                if stamp and entry[1] == stamp:
                    continue
                with suppress(OSError):
                    if file_digest(self.root / name) == entry[2][0]:
                        entry[1], restamped = stamp, restamped or bool(stamp)
                        continue
            changed[name] = stamp
            index.pop(name, None)
        if restamped:
            self.files.write_index()
        return changed

    def _add(self, stamps: dict[str, Stamp]) -> dict[str, str]:
        """Returns why each unreadable file is so."""
        faults: dict[str, str] = {}
        if not stamps:
            return faults
        files, row, due = self.files, self.files.rows_on_disk, BATCH_IMAGES
        files.pixels.touch()
        with files.pixels.open("r+b") as file:
            file.seek(row * files.row_bytes)
            for done, (name, image) in enumerate(self._decoded(list(stamps)), start=1):
                if isinstance(image, str):
                    faults[name] = image
                else:
                    file.write(image[0].tobytes())
                    files.index[name], row = [row, stamps[name], *image[1:]], row + 1
                if done in (due, len(stamps)):
                    file.flush()
                    os.fsync(file.fileno())
                    files.write_index()
                    # Each commit writes the whole index, so they thin out as it grows.
                    due += max(BATCH_IMAGES, len(files.index) // 4)
        return faults

    def _decoded(self, names: list[str]) -> Iterator[tuple[str, Decoded | str]]:
        """Each file's pixels, or why it has none."""

        def attempt(name: str) -> tuple[str, Decoded | str]:
            file = self.root / name
            try:
                if not file.is_file():
                    return name, "it is no plain file" if file.exists() else MISSING
                digest = file_digest(file)  # first, so that a change meanwhile is seen next time
                pixels, reading = read_image(file, *self.shape[1:], self.fit, self.decoding)
                identity = Identity(digest, likeness_of(pixels), patient_of(file))
                return name, (pixels, identity, reading)
            except Exception as error:  # each format's decoder has errors of its own
                return name, why_unreadable(error)

        console = get_console()
        line = printable(f"Decoding {counted(len(names), 'image')} into {self.folder}")
        console.print(line, markup=False, highlight=False, soft_wrap=True)
        shown = track(names, "", console=console, transient=True, disable=not console.is_terminal)
        queue = iter(shown)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
            while batch := list(islice(queue, 256)):
                yield from pool.map(attempt, batch)

    def _refusal(self, faults: dict[str, str], if_missing: str) -> UserError:
        by_cause: dict[str, list[str]] = {}
        for name, cause in islice(faults.items(), NAMED_FILES):
            by_cause.setdefault(cause, []).append(str(self.root / name))
        named = some([f"{some(files)} ({cause})" for cause, files in by_cause.items()])
        if len(faults) > NAMED_FILES:
            listing = self.folder / "unreadable.txt"
            lines = (printable(f"{self.root / name} ({cause})") for name, cause in faults.items())
            listing.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            named += f" and {len(faults) - NAMED_FILES:,} more, all listed in {listing}"
        causes = {*faults.values()}
        remedies = [if_missing] * (MISSING in causes)
        if causes - {MISSING}:
            remedies.append("Correct what the brackets name, or take those images out.")
        return UserError(
            f"Cannot read {counted(len(faults), 'image')}: {named}.\n{' '.join(remedies)}"
        )
