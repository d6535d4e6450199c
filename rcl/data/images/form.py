"""How a model's files become pixels."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcl.data.images.decode import decode
from rcl.data.images.settings import Decoding


class Form(NamedTuple):
    side: int
    channels: int
    fit: str
    decoding: Decoding

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> "Form":
        stored = model["preprocessing"]
        side, _, channels = stored["image_shape"]
        return cls(side, channels, stored["fit"], Decoding(**stored["decoding"]))

    def pixels(self, file: Path) -> NDArray[np.uint8] | None:
        with suppress(Exception):  # it is only compared, and each decoder has errors of its own
            return decode(file, *self)
        return None
