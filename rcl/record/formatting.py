"""Scores and durations as text."""

from collections.abc import Mapping
from typing import NamedTuple

LABELS = {
    "class_il": "Class-IL",
    "task_il": "Task-IL",
    "average_incremental": "average incremental",
    "f1": "F1",
    "always_yes_f1": "always-yes F1",
    "auroc": "AUROC",
    "ap": "AP",
    "map": "mAP",
    "average_map": "average mAP",
    "cf1": "CF1",
    "of1": "OF1",
    "bwt": "BWT",
    "forgetting": "forgetting",
    "relative_gap": "relative gap",
    "head": "head",
    "middle": "middle",
    "tail": "tail",
}
# These are for tables, and would make a run's summary line too long.
SHOT_LABELS = {"many_shot": "many-shot", "medium_shot": "medium-shot", "few_shot": "few-shot"}
ALL_LABELS = LABELS | SHOT_LABELS | {"average_by_task": "average by task"}


class Unit(NamedTuple):
    scale: int
    digits: int
    sign: str = ""

    def text(self, score: float, *, signed: bool = False) -> str:
        return f"{self.scale * score:{'+' * signed}z.{self.digits}f}"


def unit_of(name: str, *, multi_label: bool) -> Unit:
    """Each paper's habit: accuracy in percent, F1 as a fraction."""
    if not multi_label:
        return Unit(100, 2)
    return Unit(100, 1, "%") if name in ("forgetting", "relative_gap") else Unit(1, 3)


def format_score(name: str, score: float | None, *, multi_label: bool) -> str:
    unit = unit_of(name, multi_label=multi_label)
    return "-" if score is None else unit.text(score) + unit.sign


def format_scores(scores: Mapping[str, float | None]) -> str:
    return ", ".join(
        f"{label} {format_score(name, scores[name], multi_label='f1' in scores)}"
        for name, label in LABELS.items()
        if scores.get(name) is not None
    )


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3600 else f"{seconds / 3600:.1f} hours"
