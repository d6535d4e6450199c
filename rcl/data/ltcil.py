"""CIFAR-100-LT as Liu et al. (2022) cut it, for `protocol=ltcil`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rcl.base.errors import UserError
from rcl.base.seeds import random_stream
from rcl.data.cifar import CIFAR100, read_cifar
from rcl.data.image_set import ImageSet, single_label_stream
from rcl.data.location import find_data_root
from rcl.data.long_tail import arrival_order, check_order_and_split
from rcl.data.stream import Stream
from rcl.data.task_split import class_sizes, task_sizes

MEAN, STD = (0.5071, 0.4866, 0.4409), (0.2009, 0.1984, 0.2023)
SUBSET_SEED, SHUFFLED_ORDER_SEED = 0, 1993
VALIDATION_IMAGES = 50  # per class, where it has as many to spare


def cifar100_ltcil(*, data_root: str | Path | None = None, **cut: Any) -> Stream:
    """Takes the settings of `ltcil_stream`."""
    source = replace(read_cifar(CIFAR100, find_data_root(data_root)), mean=MEAN, std=STD)
    return ltcil_stream(source, **cut)


def ltcil_stream(
    source: ImageSet,
    *,
    tasks: int | str | Sequence[int] = "B50-C10",
    head_size: int = 500,
    imbalance_ratio: float = 0.01,
    order: str = "ordered",
    class_order: Sequence[int] | None = None,
    class_order_seed: int | None = None,
    split: str = "test",
    seed: int = 0,
) -> Stream:
    """A class's size follows its label, whenever it arrives. `seed` only draws the held-out tenth.

    `split=val` scores that tenth, filled up with images that the long tail leaves unused.
    """
    check_order_and_split(order, split)
    classes = len(source.class_names)
    if order == "shuffled" and class_order is None and class_order_seed is None:
        class_order_seed = SHUFFLED_ORDER_SEED
    arrival = arrival_order(class_order, class_order_seed, classes)

    subsets, kept, validation = np.random.RandomState(SUBSET_SEED), [], []
    for index, size in enumerate(class_sizes(classes, head_size, imbalance_ratio)):
        pool = subsets.permutation(np.flatnonzero((source.classes == index) & ~source.is_test))
        held_out = max(1, round(size / 10))
        if not held_out < size <= len(pool):
            raise UserError(
                f"Class {source.class_names[index]} would get {size} of its {len(pool)} images, "
                "and needs at least 2. Raise imbalance_ratio, or change dataset.head_size."
            )
        own = random_stream(seed, "held-out tenth", index).permutation(pool[:size])
        kept.append(own[held_out:])
        validation.append(np.concatenate([own[:held_out], pool[size:]])[:VALIDATION_IMAGES])
    scored = np.concatenate(validation) if split == "val" else np.flatnonzero(source.is_test)
    groups = np.split(arrival, np.cumsum(task_sizes(tasks, classes))[:-1])
    return single_label_stream("cifar100_lt", source, groups, np.concatenate(kept), scored)
