"""The settings by which files become pixels. A model keeps them. Free of torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rcl.base.errors import UserError

# Raised when the readers make other data of the same files. Models and begun runs keep theirs.
# 2: DICOM and TIFF by their standards, AVIF and HEIC, and CheXpert in its table's order.
# 3: contrast from the training images, light drawings on grey, and more columns that are groups.
READER_VERSION = 3
IMAGENET_MEAN, IMAGENET_STD = (
    {3: colours, 1: (sum(colours) / 3,)}
    for colours in [(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)]
)


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """`window` and `percentiles` choose the values that a deep grey image shows."""

    window: Sequence[float] | None = None  # center and width, as in DICOM
    percentiles: Sequence[float] | None = None  # of each image: those that become black and white
    value_range: Sequence[float] | None = None  # of the training images, if neither is given
    version: int = READER_VERSION

    def __post_init__(self) -> None:
        window, ends = self.window, self.percentiles
        if window is not None and not (is_pair(window) and window[1] > 0):
            raise UserError(
                f"dataset.window={window} is no window. Give its center and its width, "
                "as in dataset.window=[40,400]."
            )
        if ends is not None and not (is_pair(ends) and 0 <= ends[0] < ends[1] <= 100):
            raise UserError(
                f"dataset.percentiles={ends} must be a lower and a higher number from 0 to 100, "
                "as in dataset.percentiles=[0.5,99.5]."
            )
        if window and ends:
            raise UserError("dataset.window and dataset.percentiles clash. Give only one.")
        if self.version > READER_VERSION:
            raise UserError("A later release of rcl has read these images. Upgrade rcl.")

    @property
    def contrast(self) -> dict[str, list[float]]:
        """The setting that is given, if one is."""
        pairs = {"window": self.window, "percentiles": self.percentiles}
        return {key: [*map(float, pair)] for key, pair in pairs.items() if pair}

    def saved(self) -> dict[str, Any]:
        fitted = {"value_range": [*self.value_range]} if self.value_range else {}
        return {"version": self.version, **self.contrast, **fitted}


def is_pair(value: object) -> bool:
    return (
        isinstance(value, list | tuple)
        and len(value) == 2
        and all(isinstance(number, int | float) and math.isfinite(number) for number in value)
    )


DEFAULT_DECODING = Decoding()
