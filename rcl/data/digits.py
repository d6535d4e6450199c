"""The streams made from scikit-learn's 1,797 handwritten digits, which need no download."""

from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from rcl.base.seeds import random_stream
from rcl.data.image_set import ImageSet, Rows
from rcl.data.long_tail import long_tailed_stream
from rcl.data.mosaic import mosaic_stream
from rcl.data.stream import Stream

TEST_IMAGES_PER_CLASS = 50


def digits_lt(**cut: Any) -> Stream:
    """Takes the settings of `long_tailed_stream`."""
    cut = {"tasks": 5, "head_size": 120, "imbalance_ratio": 0.05} | cut
    return long_tailed_stream("digits_lt", read_digits(), **cut)


def digits_mosaic(*, overlap: bool = True, split: str = "test", seed: int = 0) -> Stream:
    digits = read_digits()
    counts = {"train": 1000, "val": 500, "test": 500}
    return mosaic_stream(
        "digits_mosaic",
        digits,
        pools=mosaic_pools(digits),
        counts=counts,
        split=split,
        seed=seed,
        overlap=overlap,
    )


def read_digits() -> ImageSet:
    digits = load_digits()
    is_test = np.zeros(len(digits.target), dtype=bool)
    for rows in shuffled_classes(digits.target):
        is_test[rows[:TEST_IMAGES_PER_CLASS]] = True
    return ImageSet(
        class_names=tuple(map(str, digits.target_names)),
        images=np.round(digits.images[..., None] * 255 / 16).astype(np.uint8),
        classes=digits.target,
        is_test=is_test,
        mean=(0.3053,),
        std=(0.3760,),
    )


def mosaic_pools(digits: ImageSet) -> dict[str, Rows]:
    """60, 20 and 20% of each class."""
    parts = [
        np.split(rows, [len(rows) * 3 // 5, len(rows) * 4 // 5])
        for rows in shuffled_classes(digits.classes)
    ]
    train, val, test = map(np.concatenate, zip(*parts, strict=True))
    return {"train": train, "val": val, "test": test}


def shuffled_classes(classes: Rows) -> list[Rows]:
    # The seed is fixed: a benchmark's test images are the same in every run.
    random = random_stream(0, "digits split")
    return [random.permutation(np.flatnonzero(classes == index)) for index in np.unique(classes)]
