"""Any number of images, in a tensor or in a memory-mapped file that is read a batch at a time."""

import hashlib
import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CPU = torch.device("cpu")
MOST_LOADED_BYTES = 2**28  # on the CPU, where a copy only saves a batch's gather
LOADED_SHARE_OF_GPU = 0.25  # of its free memory
PIECE_BYTES = 2**25  # of the host's memory at a time, when many images go to a GPU
BATCHES_IN_FLIGHT = 4
DIGEST_BYTES = 16
IMAGES_AT_A_TIME = 64


@dataclass(frozen=True)
class MappedImages:
    """Stands in for a uint8 [images, height, width, channels] tensor that is too large to hold.

    Indexing and `split` give tensors on `device`, and `select` gives a view that reads nothing.
    """

    arrays: tuple[NDArray[np.uint8], ...]
    rows: NDArray[np.int64]  # of the arrays, laid end to end
    device: torch.device = CPU

    @classmethod
    def cat(cls, *parts: "Images") -> "MappedImages":
        arrays: list[NDArray[np.uint8]] = []
        rows = []
        for part in parts:
            if isinstance(part, Tensor):
                part = cls((part.cpu().numpy().copy(),), np.arange(len(part)))
            rows.append(sum(map(len, arrays)) + part.rows)
            arrays += part.arrays
        return cls(tuple(arrays), np.concatenate(rows), parts[0].device)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.arrays[0].shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        chosen = self.select(rows)
        if self.device.type == "cpu":
            return torch.from_numpy(chosen._gather())
        pixels = torch.empty(chosen.shape, dtype=torch.uint8, device=self.device)
        size = max(1, PIECE_BYTES // math.prod(self.shape[1:]))
        for place, piece in zip(pixels.split(size), chosen.split(size), strict=True):
            place.copy_(piece)
        return pixels

    def select(self, rows: Tensor | slice) -> "MappedImages":
        return replace(self, rows=self.rows[rows.cpu().numpy() if torch.is_tensor(rows) else rows])

    def split(self, size: int) -> Iterator[Tensor]:
        return self.read(slice(start, start + size) for start in range(0, max(1, len(self)), size))

    def read(self, batches: Iterable[Tensor | slice]) -> Iterator[Tensor]:
        """Each batch's images on the device. A thread gathers the next batch meanwhile."""
        begun = (self.select(rows)._begin_gathering() for rows in batches)
        gathered = (batch.result() for batch, _ in pairwise(chain(begun, [None])) if batch)
        return uploaded(map(torch.as_tensor, gathered), self.device)

    def read_ahead(self, rows: Tensor | slice) -> None:
        """Have these images brought from the disk into the system's cache meanwhile."""
        reader().submit(self.select(rows)._gather)

    def to(self, device: torch.device) -> "Images":
        """A tensor, if the device has ample room for one."""
        room = MOST_LOADED_BYTES
        if device.type == "cuda":
            room = int(LOADED_SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0])
        placed = replace(self, device=device)
        return placed[:] if math.prod(self.shape) <= room else placed

    def _begin_gathering(self) -> Future[Any]:
        if self.device.type == "cpu":
            return reader().submit(self._gather)
        # Allocated on this thread, as a CUDA call from another would break a graph's capture.
        return reader().submit(self._gather_into, staging_memory(self.shape, self.device))

    def _gather(self) -> NDArray[np.uint8]:
        return self._gather_into(staging_memory(self.shape, CPU)).numpy()

    def _gather_into(self, place: Tensor) -> Tensor:
        pixels, start = place.numpy(), 0
        if len(self.arrays) == 1:
            # The default mode would gather into a further array first.
            self.arrays[0].take(self.rows, axis=0, out=pixels, mode="clip")
            return place
        for array in self.arrays:
            inside = (start <= self.rows) & (self.rows < start + len(array))
            pixels[inside] = array[self.rows[inside] - start]
            start += len(array)
        return place


Images = Tensor | MappedImages


def rows_of(images: Images, rows: Tensor | slice) -> Images:
    """Mapped images stay mapped."""
    return images.select(rows) if isinstance(images, MappedImages) else images[rows]


@cache
def reader() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


def in_parts(rows: Any, size: int) -> Iterable[Tensor]:
    """An exported graph takes a batch of any size, and so cannot split it."""
    return [rows] if torch.compiler.is_exporting() else rows.split(size)


def staging_memory(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Host memory for pixels on their way to `device`. Pinned, it is copied without a wait."""
    if device.type == "cuda":
        with suppress(RuntimeError):  # a system may limit pinned memory
            return torch.empty(shape, dtype=torch.uint8, pin_memory=True)
    return torch.empty(shape, dtype=torch.uint8)


def uploaded(batches: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    in_flight: deque[torch.cuda.Event] = deque()
    for batch in batches:
        if device.type != "cuda" or not batch.is_pinned():
            yield batch.to(device)
            continue
        copier, computer = copy_stream(device), torch.cuda.current_stream(device)
        with torch.cuda.stream(copier):
            pixels = batch.to(device, non_blocking=True)
        computer.wait_stream(copier)
        pixels.record_stream(computer)
        in_flight.append(computer.record_event())
        if len(in_flight) > BATCHES_IN_FLIGHT:  # or a fast reader would fill the GPU's memory
            in_flight.popleft().synchronize()
        yield pixels


@cache
def copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def pixel_digests(images: Images) -> list[bytes]:
    return [
        hashlib.sha256(image.data).digest()[:DIGEST_BYTES]
        for part in images.split(IMAGES_AT_A_TIME)
        for image in np.ascontiguousarray(part.cpu().numpy())
    ]
