"""From a deep grey image, of more than 8 bits, to the 256 levels that a network gets."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcl.data.images.settings import Decoding

FEW_LEVELS = 65  # a quarter of all, which is what 14 bits get in a 16-bit file
STRAY_PIXELS, STRAY_IMAGES = 0.001, 0.01  # the shares that may lie beyond each end of a range

Values = NDArray[Any]


class Extent(NamedTuple):
    """The values of an image whose file does not say how to show them."""

    low: float
    high: float
    step: float  # the share of its format's range that one unit takes. 0: it has no range


class DeepImage(NamedTuple):
    values: Values
    own_scale: Callable[[Values], Values] | None  # to 0..1, as the file or its format has it
    inverted: bool = False  # the lowest value is white
    padding: NDArray[np.bool_] | None = None  # pixels that are no part of the picture
    is_windowed: bool = False  # its own scale was chosen for it, or loses nothing

    def shown(self, decoding: Decoding) -> NDArray[np.uint8]:
        if decoding.window:
            center, width = decoding.window
            shares = between(self.values, center - width / 2, center + width / 2)
        elif decoding.percentiles:
            ends = np.percentile(self.inside(self.values), decoding.percentiles)
            shares = between(self.values, ends[0], ends[1])
        elif decoding.value_range and not self.is_windowed:
            shares = between(self.values, *decoding.value_range)
        elif self.own_scale:
            shares = self.own_scale(self.values)
        else:
            shares = between(self.values, *self.ends())
        if self.inverted:
            shares = 1 - shares
        return as_bytes(shares if self.padding is None else np.where(self.padding, 0, shares))

    def inside(self, pixels: Values) -> Values:
        if self.padding is None or not self.padding.any():
            return pixels.ravel()
        return np.zeros(1, pixels.dtype) if self.padding.all() else pixels[~self.padding]

    def ends(self) -> list[float]:
        return np.quantile(self.inside(self.values), [STRAY_PIXELS, 1 - STRAY_PIXELS]).tolist()

    def extent(self) -> Extent | None:
        if self.is_windowed:
            return None
        low, high = self.ends()
        if not self.own_scale:
            return Extent(low, high, 0)
        step = float(np.ptp(self.own_scale(np.array([low, low + 1]))))
        return Extent(low, high, step)

    def unused_contrast(self, shown: NDArray[np.uint8]) -> tuple[int, float, float] | None:
        """The grey levels and the lowest and highest value, if many values share few levels."""
        levels = np.count_nonzero(np.bincount(self.inside(shown)))
        if levels > FEW_LEVELS or len(values := np.unique(self.inside(self.values))) <= levels:
            return None
        return int(levels), float(values[0]), float(values[-1])


def common_range(extents: Sequence[Extent]) -> tuple[float, float] | None:
    """One scale for all these images, unless their formats' own scales serve them."""
    if not extents:
        return None
    lows, highs, steps = np.array(extents).T
    low = float(np.quantile(lows, STRAY_IMAGES, method="lower"))
    high = float(np.quantile(highs, 1 - STRAY_IMAGES, method="higher"))
    return (low, high) if high - low > 0 and (high - low) * steps.max() < 0.5 else None


def between(values: Values, low: float, high: float) -> Values:
    if high <= low:
        return (values > low).astype(np.float64)
    return (values.astype(np.float64) - low) / (high - low)


def as_bytes(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    return (shares * 255).round().clip(0, 255).astype(np.uint8)
