"""What decides which images an epoch meets, and in which order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# From a boolean [images, classes] table of positive labels, to one epoch's rows.
Sampler = Callable[[NDArray[np.bool_], np.random.RandomState], NDArray[np.int64]]


@dataclass(frozen=True)
class ClassBalancedSampler:
    """As many images as the data has, with an equal share for each class that has any.

    A small class's images repeat, and none comes again before all others of its class have.
    """

    run_length: int = 1  # images of one class in a row

    def __call__(
        self, positive: NDArray[np.bool_], random: np.random.RandomState
    ) -> NDArray[np.int64]:
        members = [np.flatnonzero(column) for column in positive.T if column.any()]
        if not members:
            return random.permutation(len(positive))
        turns = -(-len(positive) // self.run_length)
        classes = cycled(np.arange(len(members)), turns, random).repeat(self.run_length)
        classes, rows = classes[: len(positive)], np.zeros(len(positive), dtype=np.int64)
        for index, own in enumerate(members):
            places = np.flatnonzero(classes == index)
            rows[places] = cycled(own, len(places), random)
        return rows


def cycled(
    items: NDArray[np.int64], count: int, random: np.random.RandomState
) -> NDArray[np.int64]:
    """One shuffle after another, up to this count."""
    shuffles = [random.permutation(items) for _ in range(count // len(items) + 1)]
    return np.concatenate(shuffles)[:count]
