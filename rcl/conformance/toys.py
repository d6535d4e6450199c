"""Tiny generated streams."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rcl.data.class_incremental import class_incremental_stream
from rcl.data.image_set import ImageSet
from rcl.data.mosaic import mosaic_stream
from rcl.data.stream import Stream


def image_set(
    sizes: Sequence[int], test_size: int = 4, side: int = 8, channels: int = 1
) -> ImageSet:
    """Each class is a pattern of its own under noise."""
    random = np.random.RandomState(0)
    classes = np.repeat(np.tile(range(len(sizes)), 2), [*sizes, *[test_size] * len(sizes)])
    patterns = random.randint(200, size=(len(sizes), side, side, channels))
    images = patterns[classes] + random.randint(56, size=(len(classes), side, side, channels))
    return ImageSet(
        class_names=tuple(f"c{index}" for index in range(len(sizes))),
        images=images.astype(np.uint8),
        classes=classes,
        is_test=np.arange(len(classes)) >= sum(sizes),
        mean=(0.5,) * channels,
        std=(0.25,) * channels,
    )


def single_label_stream(
    tasks: Sequence[Sequence[int]] = ((9, 8), (6, 5), (4, 3)), side: int = 8, channels: int = 1
) -> Stream:
    """`tasks` holds each task's class sizes."""
    source = image_set([size for task in tasks for size in task], side=side, channels=channels)
    return class_incremental_stream("toy", source, tasks=[len(task) for task in tasks])


def multi_label_stream(side: int = 8, channels: int = 1) -> Stream:
    """Four tasks in two domains, the second of which has the first's classes again."""
    source = image_set([6] * 10, side=side // 2, channels=channels)
    rows = np.arange(len(source.classes))
    pools = {"train": rows[::3], "val": rows[1::3], "test": rows[2::3]}
    counts = {"train": 24, "val": 30, "test": 30}
    stream = mosaic_stream("toy", source, pools=pools, counts=counts, split="test", seed=0)
    return replace(stream, tasks=stream.tasks[:4])
