"""Two models on the same images: a paired test for each class, and one for all together."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rcl.base.errors import UserError
from rcl.base.wording import counted
from rcl.classifier.ledger import Files
from rcl.classifier.recognising import identify
from rcl.data.own.account import aligned
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import natural_order
from rcl.data.sources import unreadable
from rcl.prediction.labels import groups_of, labelled_files
from rcl.prediction.predictor import Predictor
from rcl.prediction.rivals import Answer, Case, Names, Rival, rival_of

SIGNIFICANCE = 0.05


class Outcome(NamedTuple):
    name: str
    images: int
    first: float
    second: float
    chance: float  # of so large a difference between two equally good models
    verdict: str = "undecided"

    def decided(self, level: float) -> "Outcome":
        if self.chance >= level:
            return self
        return self._replace(verdict="better" if self.second > self.first else "worse")


@dataclass
class Comparison:
    classes: list[Outcome]
    overall: Outcome
    multi_label: bool
    remarks: list[str]

    def worse(self) -> list[str]:
        return [each.name for each in (*self.classes, self.overall) if each.verdict == "worse"]

    def lines(self) -> list[str]:
        score = "Balanced accuracy" if self.multi_label else "Recall"
        rows = [["Class", "Images", f"{score} of A", "Of B", "B is"]]
        for name, images, first, second, _, verdict in (*self.classes, self.overall):
            rows.append([name, f"{images:,}", f"{first:.3f}", f"{second:.3f}", verdict])
        return [*self.remarks, *aligned(rows)]


def compare(
    first: Predictor,
    second: Predictor,
    labels: str | Path | None = None,
    *,
    form: TableFormat | None = None,
    split: str | None = None,
) -> Comparison:
    """Without `labels`, the images are the kept model's with its latest labels, or the runs'."""
    if first.multi_label != second.multi_label:
        raise UserError("One of the models is multi-label and one is not, so they do not compare.")
    rivals = [rival_of(first), rival_of(second)]
    later = max(reversed(rivals), key=lambda rival: lateness(rival, rivals))
    if labels:
        cases = cases_in(later.predictor, labels, form, split)
    elif not all(each.kept or each.is_run for each in (first, second)):
        raise UserError("A model file does not say what it has trained on. Give --labels.")
    elif later.predictor.kept:
        cases = later.cases()
    else:
        cases = [*{case.key: case for rival in rivals for case in rival.cases()}.values()]
    renamed = later.predictor.kept.version.renamed if later.predictor.kept else {}
    answers = [rival.answers(cases) for rival in rivals]
    rows = [(case, a, b) for case, a, b in zip(cases, *answers, strict=True) if a and b]
    outcomes, shifts = class_outcomes(rows, renamed)
    if not outcomes:
        raise UserError(
            f"None of the {counted(len(cases), 'image')} can judge both models, as one of them has "
            "trained on each or cannot read it. Give --labels with new images."
        )
    remarks = []
    if left_out := len(cases) - len(rows):
        remarks.append(
            f"Left out, as one model has trained on them, their copies or their groups, or cannot "
            f"read them: {counted(left_out, 'image')}."
        )
    means = (fmean(each.first for each in outcomes), fmean(each.second for each in outcomes))
    overall = Outcome("(all classes)", len(rows), *means, chance_of(shifts))
    return Comparison(by_holm(outcomes), overall.decided(SIGNIFICANCE), first.multi_label, remarks)


def lateness(rival: Rival, rivals: Sequence[Rival]) -> int:
    """Kept models come after runs, and a model's versions in their order."""
    kept = rival.predictor.kept
    is_one_model = all(
        kept and (own := each.predictor.kept) and own.id == kept.id for each in rivals
    )
    return 0 if not kept else 1 + is_one_model * kept.version.number


def cases_in(
    predictor: Predictor, labels: str | Path, form: TableFormat | None, split: str | None
) -> list[Case]:
    listing, entries = labelled_files(predictor, labels, form, split)
    digests, groups = identify([*entries], Files([])).digests, groups_of(listing, entries.values())
    if missing := [file for file, digest in zip(entries, digests, strict=True) if not digest]:
        raise unreadable([f"{file} (it cannot be opened)" for file in missing])
    cases = {}
    for (file, entry), digest, group in zip(entries.items(), digests, groups, strict=True):
        known = tuple(name for name in listing.class_names if name not in entry.unknown)
        own = known if listing.multi_label else None
        cases[digest] = Case(digest, file, group, group or digest, entry.positive, own)
    return [*cases.values()]


def class_outcomes(
    rows: Sequence[tuple[Case, Answer, Answer]], renamed: Mapping[str, str]
) -> tuple[list[Outcome], NDArray[np.float64]]:
    """With what each unit adds to the difference between the two, summed over the classes."""
    names = sorted({name for case, _, _ in rows for name in case.positive}, key=natural_order)
    places = {name: place for place, name in enumerate(names)}

    def table(cells: Iterable[Names]) -> NDArray[np.bool_]:
        marks = np.zeros((len(names), len(rows)), bool)
        for row, own in enumerate(cells):
            for name in own:
                if (place := places.get(renamed.get(name, name))) is not None:
                    marks[place, row] = True
        return marks

    cases = [case for case, _, _ in rows]
    truth, known = table(c.positive for c in cases), table(c.known or c.positive for c in cases)
    known &= ~table(a.blind + b.blind for _, a, b in rows)
    chosen = table(a.chosen for _, a, _ in rows), table(b.chosen for _, _, b in rows)
    units = np.unique([case.unit for case in cases], return_inverse=True)[1]
    outcomes, total = [], np.zeros(len(rows))
    for place, name in enumerate(names):
        sides = [known[place] & truth[place]]
        if cases[0].known is not None:
            sides.append(known[place] & ~truth[place])
        if all(side.any() for side in sides):
            weights = sum(side / side.sum() / len(sides) for side in sides)
            first, second = (weights * (each[place] == truth[place]) for each in chosen)
            shifts = np.bincount(units, second - first, len(rows))
            total += shifts
            scores = float(first.sum()), float(second.sum())
            outcomes.append(Outcome(name, int(sides[0].sum()), *scores, chance_of(shifts)))
    return outcomes, total


def chance_of(shifts: NDArray[Any]) -> float:
    """If each unit's shift might as well have the other sign.

    For shifts of one size, it is McNemar's test with the correction of Edwards (1948).
    """
    excess = abs(shifts.sum()) - np.abs(shifts).max()
    return math.erfc(excess / math.sqrt(2 * np.square(shifts).sum())) if excess > 1e-12 else 1.0


def by_holm(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """So that the chance of any wrong verdict among them stays below SIGNIFICANCE (Holm, 1979)."""
    level = 0.0
    for rank, chance in enumerate(sorted(each.chance for each in outcomes)):
        if chance >= SIGNIFICANCE / (len(outcomes) - rank):
            break
        level = SIGNIFICANCE / (len(outcomes) - rank)
    return [each.decided(level) for each in outcomes]
