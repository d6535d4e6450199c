"""What a model got wrong on images that it had not seen, the surest mistake first."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from torch import Tensor

from rcl.reviewing.findings import Mistake, Names, Picture

MISSED, FALSE_ALARM = "missed", "false alarm"
NAMED_CONFUSIONS = 3


class Scored(NamedTuple):
    """Tables of [images, classes]."""

    probabilities: Tensor
    chosen: Tensor
    truth: Tensor
    known: Tensor


class ClassSummary(NamedTuple):
    name: str
    images: int
    missed: int
    false_alarms: int
    confusions: list[tuple[str, int]]  # the classes that it is most often mixed up with
    mistakes: list[Mistake]


def mistakes_in(
    scored: Scored, names: Sequence[str], picture: Callable[[int], Picture], *, multi_label: bool
) -> list[Mistake]:
    probabilities, chosen, truth, known = scored
    wrong = (chosen != truth) & known if multi_label else truth & ~chosen
    confidences = probabilities.where(chosen, 1 - probabilities)
    if not multi_label:
        confidences = probabilities.amax(1, keepdim=True).expand_as(truth)
    rows, classes = wrong.nonzero().T
    labels, answers = (names_by_row(table, rows.unique(), names) for table in (truth, chosen))
    cells = zip(
        *(x.tolist() for x in (rows, classes, truth[wrong], confidences[wrong])), strict=True
    )
    mistakes = [
        Mistake(
            picture(row),
            names[c],
            MISSED if present else FALSE_ALARM,
            labels[row],
            answers[row],
            sure,
        )
        for row, c, present, sure in cells
    ]
    return sorted(mistakes, key=lambda mistake: -mistake.confidence)


def names_by_row(table: Tensor, rows: Tensor, names: Sequence[str]) -> dict[int, Names]:
    found: dict[int, list[str]] = {row: [] for row in rows.tolist()}
    for row, index in table.nonzero().tolist():
        if row in found:
            found[row].append(names[index])
    return {row: tuple(own) for row, own in found.items()}


def by_class(
    scored: Scored, names: Sequence[str], mistakes: Sequence[Mistake]
) -> list[ClassSummary]:
    """The class with the largest share of mistakes comes first."""
    _, chosen, truth, known = scored
    missed, alarms = truth & ~chosen, chosen & ~truth & known
    own: dict[str, list[Mistake]] = {name: [] for name in names}
    for mistake in mistakes:
        own[mistake.about].append(mistake)
    # How often a class is missed in an image in which another is wrongly chosen.
    swaps = (missed.float().T @ alarms.float()).long()
    summaries = []
    counts = zip(*(table.sum(0).tolist() for table in (truth, missed, alarms)), strict=True)
    for name, row, (images, misses, false_alarms) in zip(
        names, swaps.tolist(), counts, strict=True
    ):
        others = Counter(dict(compress(zip(names, row, strict=True), row)))
        confusions = others.most_common(NAMED_CONFUSIONS)
        summaries.append(ClassSummary(name, images, misses, false_alarms, confusions, own[name]))
    return sorted(summaries, key=lambda each: -len(each.mistakes) / max(1, each.images))
