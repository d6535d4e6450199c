"""One image that deserves a look, and how it is shown."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor

Names = tuple[str, ...]


class Picture(NamedTuple):
    path: str  # for a data set that has no files, its name and the image's id
    source: Path | Tensor | None  # the file, or the pixels, if either is still there


class Mistake(NamedTuple):
    picture: Picture
    about: str  # the class under which it is listed
    kind: str  # missed, or false alarm
    label: Names
    prediction: Names
    confidence: float  # in the wrong answer


class Suspect(NamedTuple):
    picture: Picture
    label: Names
    suggested: Names
    doubt: float  # the probability that the label is wrong


class Candidate(NamedTuple):
    picture: Picture
    suggested: Names
    reason: str
    priority: float


class Neighbour(NamedTuple):
    picture: Picture
    label: Names
