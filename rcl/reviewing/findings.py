"""One image that deserves a look, and how it is shown."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor


class Picture(NamedTuple):
    path: str  # for a data set that has no files, its name and the image's id
    source: Path | Tensor | None  # the file, or the pixels, if either is still there


class Mistake(NamedTuple):
    picture: Picture
    about: str  # the class under which it is listed
    kind: str  # missed, or false alarm
    label: str
    prediction: str
    confidence: float  # in the wrong answer


class Suspect(NamedTuple):
    picture: Picture
    label: str
    suggested: str
    doubt: float  # the probability that the label is wrong


class Candidate(NamedTuple):
    picture: Picture
    suggested: str
    reason: str
    priority: float
