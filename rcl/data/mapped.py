"""Images that stay in a memory-mapped file, and are read a batch at a time."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CPU = torch.device("cpu")
MOST_LOADED_BYTES = 2**28  # on the CPU, where a copy only saves a batch's gather
LOADED_SHARE_OF_GPU = 0.25  # of its free memory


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
        return torch.from_numpy(self.select(rows)._gather()).to(self.device)

    def select(self, rows: Tensor | slice) -> "MappedImages":
        return replace(self, rows=self.rows[rows.cpu().numpy() if torch.is_tensor(rows) else rows])

    def split(self, size: int) -> Iterator[Tensor]:
        for start in range(0, max(1, len(self)), size):
            self.read_ahead(slice(start + size, start + 2 * size))
            yield self[start : start + size]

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

    def _gather(self) -> NDArray[np.uint8]:
        if len(self.arrays) == 1:
            return np.asarray(self.arrays[0].take(self.rows, axis=0))
        pixels, start = np.empty(self.shape, np.uint8), 0
        for array in self.arrays:
            inside = (start <= self.rows) & (self.rows < start + len(array))
            pixels[inside] = array[self.rows[inside] - start]
            start += len(array)
        return pixels


Images = Tensor | MappedImages


@cache
def reader() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
