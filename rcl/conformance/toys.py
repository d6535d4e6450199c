"""Tiny generated streams."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rcl.data.image_set import ImageSet
from rcl.data.mosaic import mosaic_stream
from rcl.data.stream import Stream, Task


def image_set(sizes: Sequence[int], test_size: int = 4, side: int = 8) -> ImageSet:
    """Each class is a pattern of its own under noise."""
    random = np.random.RandomState(0)
    classes = np.repeat(np.tile(range(len(sizes)), 2), [*sizes, *[test_size] * len(sizes)])
    patterns = random.randint(200, size=(len(sizes), side, side, 1))
    images = patterns[classes] + random.randint(56, size=(len(classes), side, side, 1))
    return ImageSet(
        class_names=tuple(f"c{index}" for index in range(len(sizes))),
        images=images.astype(np.uint8),
        classes=classes,
        is_test=np.arange(len(classes)) >= sum(sizes),
        mean=(0.5,),
        std=(0.25,),
    )


def single_label_stream(tasks: Sequence[Sequence[int]] = ((9, 8), (6, 5), (4, 3))) -> Stream:
    """`tasks` holds each task's class sizes."""
    source = image_set([size for task in tasks for size in task])
    train_rows = np.flatnonzero(~source.is_test)
    groups = np.split(np.arange(len(source.class_names)), np.cumsum([*map(len, tasks)])[:-1])
    members = [np.flatnonzero(np.isin(source.classes[train_rows], group)) for group in groups]
    return Stream(
        name="toy",
        class_names=source.class_names,
        multi_label=False,
        mean=source.mean,
        std=source.std,
        tasks=tuple(
            Task(tuple(group.tolist()), torch.from_numpy(rows))
            for group, rows in zip(groups, members, strict=True)
        ),
        train=source.examples(train_rows),
        validation={},
        scored={"default": source.examples(np.flatnonzero(source.is_test))},
    )


def multi_label_stream() -> Stream:
    """Four tasks in two domains, the second of which has the first's classes again."""
    source = image_set([6] * 10, side=4)
    rows = np.arange(len(source.classes))
    pools = {"train": rows[::3], "val": rows[1::3], "test": rows[2::3]}
    counts = {"train": 24, "val": 30, "test": 30}
    stream = mosaic_stream("toy", source, pools=pools, counts=counts, split="test", seed=0)
    return replace(stream, tasks=stream.tasks[:4])
