"""Which of a hospital's images take part, and in which split. It needs no pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from rcl.base.rules import check_literal_fields
from rcl.base.seeds import random_stream
from rcl.data.xray.radiograph import Radiograph

Cohort = dict[str, list[Radiograph]]  # by split


@dataclass(frozen=True, kw_only=True)
class Recipe:
    one_per_patient: bool = True
    official_test: bool = False
    keep_normal: bool = False
    uncertain: Literal["negative", "positive", "unknown"] = "negative"
    seed: int = 0

    def __post_init__(self) -> None:
        check_literal_fields("dataset", self)

    def cohort(self, domain: str, radiographs: Sequence[Radiograph]) -> Cohort:
        """Patients are split 80/10/10, or 8 to 1 beside an official test set, which stays whole."""
        patients = [[*images] for _, images in groupby(radiographs, lambda image: image.patient)]
        official = [image for image in radiographs if image.official_test and self.official_test]
        tested = {image.patient for image in official}
        patients = [images for images in patients if images[0].patient not in tested]
        if self.one_per_patient:
            random = random_stream(self.seed, f"{domain} images")
            patients = [[representative(domain, images, random)] for images in patients]

        order = random_stream(self.seed, f"{domain} patients").permutation(len(patients))
        parts = 9 if self.official_test else 10
        train, val, test = (
            [image for row in sorted(rows) for image in patients[row]]
            for rows in np.split(order, [len(order) * 8 // parts, len(order) * 9 // parts])
        )
        return {
            split: self.labelled(images)
            for split, images in (("train", train), ("val", val), ("test", test + official))
        }

    def labelled(self, images: list[Radiograph]) -> list[Radiograph]:
        if self.uncertain == "positive":
            images = [image._replace(findings=image.findings | image.uncertain) for image in images]
        if self.uncertain != "unknown":
            images = [image._replace(uncertain=frozenset()) for image in images]
        return [image for image in images if image.findings or self.keep_normal]


def first_frontal(images: list[Radiograph]) -> Radiograph:
    return min(images, key=lambda image: (not image.frontal, image.line))


def representative(
    domain: str, images: list[Radiograph], random: np.random.RandomState
) -> Radiograph:
    if domain == "CheXpert":
        return first_frontal(images)
    preferred = [image for image in images if image.findings] or images
    return preferred[random.randint(len(preferred))]
