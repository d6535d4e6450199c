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


Finding = Mistake | Suspect | Candidate


def class_in_question(finding: Finding, *, multi_label: bool) -> str | None:
    """The one whose heat map shows why the image is listed."""
    if isinstance(finding, Mistake):
        return finding.about if multi_label or not finding.prediction else finding.prediction[0]
    if isinstance(finding, Suspect):
        changed = [name for name in finding.suggested if name not in finding.label]
        changed += [name for name in finding.label if name not in finding.suggested]
        return changed[0]
    return finding.suggested[0] if finding.suggested else None


class Neighbour(NamedTuple):
    picture: Picture
    label: Names
