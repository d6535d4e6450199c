"""The stream of a single-label data set whose images and tasks have been chosen."""

from collections.abc import Iterable

import numpy as np
import torch

from rcl.data.image_set import ImageSet, Rows
from rcl.data.stream import Provenance, Stream, Task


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
