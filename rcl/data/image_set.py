"""A single-label data set as its reader delivers it, and the stream that is cut from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from rcl.data.examples import Examples
from rcl.data.labels import Labels
from rcl.data.stream import Provenance, Stream, Task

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


def single_label_stream(
    name: str, source: ImageSet, task_classes: Iterable[Rows], train_rows: Rows, scored_rows: Rows
) -> Stream:
    """Each task gets the training images of its classes."""
    train_classes = source.classes[train_rows]
    tasks = []
    for classes in task_classes:
        members = np.flatnonzero(np.isin(train_classes, classes))
        tasks.append(Task(tuple(classes.tolist()), torch.from_numpy(members)))
    return Stream(
        name=name,
        class_names=source.class_names,
        multi_label=False,
        mean=source.mean,
        std=source.std,
        tasks=tuple(tasks),
        train=source.examples(train_rows),
        validation={},
        scored={tasks[0].domain: source.examples(scored_rows)},
        provenance=Provenance(sources=source.sources),
    )
