"""Cut a balanced data set into a long-tailed stream."""

import numpy as np
import torch

from rcl.data.image_set import ImageSet
from rcl.data.imbalance import VALIDATION_PARTS, class_sizes
from rcl.data.stream import Stream, Task
from rcl.errors import UserError
from rcl.rules import check_choice
from rcl.seeds import random_stream


def long_tailed_stream(
    name: str,
    source: ImageSet,
    *,
    tasks: int,
    head_size: int,
    imbalance_ratio: float,
    order: str,
    split: str,
    seed: int,
) -> Stream:
    """Each class keeps the start of a seeded shuffle, so one seed's subsets are nested."""
    check_choice("dataset.order", order, ["ordered", "shuffled"])
    check_choice("split", split, ["test", "val"])
    class_count = len(source.class_names)
    sizes = class_sizes(class_count, head_size, imbalance_ratio, split)
    if order == "shuffled":
        random_stream(seed, "class order").shuffle(sizes)

    kept, held_out = [], []
    for index, size in enumerate(sizes):
        pool = np.flatnonzero((source.classes == index) & ~source.is_test)
        pool = random_stream(seed, "subsample", index).permutation(pool)
        available = len(pool) - (len(pool) // VALIDATION_PARTS if split == "val" else 0)
        if size > available:
            raise UserError(
                f"dataset.head_size={head_size} asks for {size} images of class "
                f"{source.class_names[index]}, which has {available}. Lower it."
            )
        kept.append(pool[:size])
        held_out.append(pool[available:])

    train_rows = np.concatenate(kept)
    scored_rows = np.concatenate(held_out) if split == "val" else np.flatnonzero(source.is_test)
    stream_tasks = tuple(
        Task(
            tuple(classes.tolist()),
            torch.from_numpy(np.flatnonzero(np.isin(source.classes[train_rows], classes))),
        )
        for classes in np.array_split(np.arange(class_count), tasks)
    )
    return Stream(
        name=name,
        class_names=source.class_names,
        multi_label=False,
        mean=source.mean,
        std=source.std,
        tasks=stream_tasks,
        train=source.examples(train_rows),
        validation={},
        scored={stream_tasks[0].domain: source.examples(scored_rows)},
        sources=source.sources,
    )
