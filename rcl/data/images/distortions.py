"""Say once what decoding has done to a set of images."""

import math
from collections.abc import Iterable

from rcl.base.wording import counted
from rcl.data.images.decode import Reading
from rcl.data.images.settings import Decoding
from rcl.data.messages import WARNING, Tally

NOTICED_ASPECT = 1.05
UNUSED_CONTRAST = f"{WARNING}most of the contrast is not used"
BY_TRAIT = {
    "frames": f"{WARNING}only the first of several frames or pages is read",
    "dark_colours": (
        f"{WARNING}16-bit colours keep only their upper 8 bits, which hold little of the contrast"
    ),
    "transparent": "Transparent pixels are made white, or grey around a light drawing",
    "coloured": "Colours are made grey",
}


class Distortions:
    """`is_fixed`: a model or a protocol has chosen the settings, so none is advised."""

    def __init__(self, fit: str, decoding: Decoding, *, is_fixed: bool = False) -> None:
        self.fit, self.decoding, self.is_fixed = fit, decoding, is_fixed
        self._tally = Tally()
        self._aspect, self._levels, self._lowest, self._highest = 1.0, 0, math.inf, -math.inf

    def add(self, name: object, reading: Reading) -> None:
        for trait in reading.traits:
            self._tally.add(trait, name)
        if reading.aspect > NOTICED_ASPECT:
            self._tally.add(self.fit, name)
            self._aspect = max(self._aspect, reading.aspect)
        if reading.unused_contrast:
            levels, lowest, highest = reading.unused_contrast
            self._tally.add("contrast", name)
            self._levels = max(self._levels, levels)
            self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def of(self, names: Iterable[object], readings: Iterable[Reading]) -> list[str]:
        for name, reading in zip(names, readings, strict=True):
            self.add(name, reading)
        return self.lines()

    def lines(self) -> list[str]:
        counts = self._tally.counts
        told = {
            "contrast": f"{UNUSED_CONTRAST}, as values from "
            f"{self._lowest:g} to {self._highest:g} get at most {self._levels} of 256 grey levels",
            "stretch": f"Stretching to a square distorts by up to {self._aspect:g} times",
            "crop": f"Cropping to a square leaves out up to {1 - 1 / self._aspect:.0%} of an image",
            **BY_TRAIT,
        }
        lines = [
            f"{text} ({counted(counts[kind], 'image')}: {self._tally.names(kind)})."
            + self._advice(kind)
            for kind, text in told.items()
            if counts[kind]
        ]
        if counts["deep"] and self.decoding.value_range and not self.is_fixed:
            low, high = self.decoding.value_range
            lines.append(
                f"Deep images are shown from {low:g} to {high:g}, as the training ones need."
            )
        if not counts["deep"] and not self.is_fixed:
            lines += [
                f"{WARNING}dataset.{key} has no effect, as no image is a deep grey one."
                for key in self.decoding.contrast
            ]
        return lines

    def _advice(self, kind: str) -> str:
        if kind != "contrast":
            return ""
        if self.is_fixed:
            return " A new model can use it, with dataset.window or dataset.percentiles."
        center, width = (self._lowest + self._highest) / 2, self._highest - self._lowest
        return (
            f" Give dataset.window=[{center:g},{width:g}] for one scale, "
            "or dataset.percentiles=[0.5,99.5] for each image's own."
        )
