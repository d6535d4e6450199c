"""Cut a balanced data set into a long-tailed stream."""

from collections.abc import Sequence

import numpy as np

from rcl.base.errors import UserError
from rcl.base.rules import check_choice
from rcl.base.seeds import random_stream
from rcl.data.image_set import ImageSet, single_label_stream
from rcl.data.stream import Stream
from rcl.data.task_split import VALIDATION_PARTS, check_class_order, class_sizes, task_sizes


def long_tailed_stream(
    name: str,
    source: ImageSet,
    *,
    tasks: int | str | Sequence[int],
    head_size: int,
    imbalance_ratio: float = 0.01,
    order: str = "ordered",
    class_order: Sequence[int] | None = None,
    class_order_seed: int | None = None,
    split: str = "test",
    seed: int = 0,
) -> Stream:
    """Each class keeps the start of a seeded shuffle, so one seed's subsets are nested.

    The classes arrive in the class order, and an `ordered` tail falls along it.
    """
    check_order_and_split(order, split)
    class_count = len(source.class_names)
    task_ends = np.cumsum(task_sizes(tasks, class_count))
    arrival = arrival_order(class_order, class_order_seed, class_count)
    sizes = class_sizes(class_count, head_size, imbalance_ratio, split)
    if order == "shuffled":
        random_stream(seed, "class order").shuffle(sizes)

    kept, held_out = [], []
    for index, size in zip(arrival.tolist(), sizes, strict=True):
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
    groups = np.split(arrival, task_ends[:-1])
    return single_label_stream(name, source, groups, train_rows, scored_rows)


def check_order_and_split(order: str, split: str) -> None:
    check_choice("dataset.order", order, ["ordered", "shuffled"])
    check_choice("split", split, ["test", "val"])


def arrival_order(class_order: Sequence[int] | None, seed: int | None, classes: int) -> np.ndarray:
    check_class_order(class_order, seed, classes)
    if seed is None:
        return np.array(class_order or range(classes))
    return np.random.RandomState(seed).permutation(classes)  # bare, so 1993 is the field's order
