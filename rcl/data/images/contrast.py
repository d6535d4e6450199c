"""From a deep grey image, of more than 8 bits, to the 256 levels that a network gets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcl.data.images.settings import Decoding

FEW_LEVELS = 65  # a quarter of all, which is what 14 bits get in a 16-bit file
NO_RANGE = "32-bit values have no fixed range: give dataset.window or dataset.percentiles"

Values = NDArray[Any]


class DeepImage(NamedTuple):
    values: Values
    own_scale: Callable[[Values], Values] | None  # to 0..1, as the file or its format has it
    inverted: bool = False  # the lowest value is white
    padding: NDArray[np.bool_] | None = None  # pixels that are no part of the picture

    def shown(self, decoding: Decoding) -> NDArray[np.uint8]:
        if decoding.window:
            center, width = decoding.window
            shares = between(self.values, center - width / 2, center + width / 2)
        elif decoding.percentiles:
            ends = np.percentile(self.inside(self.values), decoding.percentiles)
            shares = between(self.values, ends[0], ends[1])
        elif self.own_scale:
            shares = self.own_scale(self.values)
        else:
            raise ValueError(NO_RANGE)
        if self.inverted:
            shares = 1 - shares
        return as_bytes(shares if self.padding is None else np.where(self.padding, 0, shares))

    def inside(self, pixels: Values) -> Values:
        if self.padding is None or not self.padding.any():
            return pixels.ravel()
        return np.zeros(1, pixels.dtype) if self.padding.all() else pixels[~self.padding]

    def unused_contrast(self, shown: NDArray[np.uint8]) -> tuple[int, float, float] | None:
        """The grey levels and the lowest and highest value, if many values share few levels."""
        levels = np.count_nonzero(np.bincount(self.inside(shown)))
        if levels > FEW_LEVELS or len(values := np.unique(self.inside(self.values))) <= levels:
            return None
        return int(levels), float(values[0]), float(values[-1])


def between(values: Values, low: float, high: float) -> Values:
    if high <= low:
        return (values > low).astype(np.float64)
    return (values.astype(np.float64) - low) / (high - low)


def as_bytes(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    return (shares * 255).round().clip(0, 255).astype(np.uint8)
