"""Deal all images of a single-label data set to tasks, by their class."""

from collections.abc import Sequence

import numpy as np

from rcl.base.errors import UserError
from rcl.base.rules import check_choice
from rcl.base.seeds import random_stream
from rcl.data.image_set import ImageSet, single_label_stream
from rcl.data.stream import Stream
from rcl.data.task_split import VALIDATION_PARTS, task_sizes


def class_incremental_stream(
    name: str, source: ImageSet, *, tasks: int | Sequence[int], split: str = "test", seed: int = 0
) -> Stream:
    """Under `split=val`, a tenth of each class's training images is scored instead."""
    check_choice("split", split, ["test", "val"])
    class_count = len(source.class_names)
    is_scored = np.zeros_like(source.is_test) if split == "val" else source.is_test
    if split == "val":
        for index in range(class_count):
            pool = np.flatnonzero((source.classes == index) & ~source.is_test)
            pool = random_stream(seed, "validation", index).permutation(pool)
            is_scored[pool[: len(pool) // VALIDATION_PARTS]] = True
    if not is_scored.any():
        raise UserError(f"{name} has no image to score under split={split}. Add images.")
    train_rows = np.flatnonzero(~source.is_test & ~is_scored)
    groups = np.split(np.arange(class_count), np.cumsum(task_sizes(tasks, class_count))[:-1])
    return single_label_stream(name, source, groups, train_rows, np.flatnonzero(is_scored))
