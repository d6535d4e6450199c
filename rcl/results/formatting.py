"""Scores and durations as text."""

from collections.abc import Mapping

LABELS = {
    "class_il": "Class-IL",
    "task_il": "Task-IL",
    "average_incremental": "average incremental",
    "f1": "F1",
    "always_yes_f1": "always-yes F1",
    "auroc": "AUROC",
    "ap": "AP",
    "bwt": "BWT",
    "forgetting": "forgetting",
    "head": "head",
    "middle": "middle",
    "tail": "tail",
}


def format_score(name: str, score: float | None, *, multi_label: bool) -> str:
    """Each paper's habit: accuracy in percent, F1 as a fraction."""
    if score is None:
        return "-"
    if not multi_label:
        return f"{100 * score:.2f}"
    return f"{score:.1%}" if name == "forgetting" else f"{score:.3f}"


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
