"""A single-label data set as its reader delivers it, before any stream is cut from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from rcl.data.examples import Examples
from rcl.data.labels import Labels

Rows = NDArray[np.int64]


class Images(Protocol):
    """An array, or files that are decoded when they are asked for."""

    def __getitem__(self, rows: Rows, /) -> NDArray[np.uint8]: ...


@dataclass(frozen=True, kw_only=True)
class ImageSet:
    class_names: tuple[str, ...]
    images: Images  # [images, height, width, channels]
    classes: Rows
    is_test: NDArray[np.bool_]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    sources: tuple[Path, ...] = ()

    def examples(self, rows: Rows) -> Examples:
        truth = self.classes[rows, None] == np.arange(len(self.class_names))
        images = torch.from_numpy(self.images[rows]).contiguous()
        return Examples(images, Labels.observe(torch.from_numpy(truth)), torch.from_numpy(rows))
