"""Summaries of a score matrix, whose row i holds each task's score after task i.

None stands for undefined, and is left out of every mean.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean

Score = float | None
Matrix = Sequence[Sequence[Score]]


def mean(scores: Iterable[Score]) -> Score:
    defined = [score for score in scores if score is not None]
    return fmean(defined) if defined else None


def average_by_task(matrix: Matrix) -> Score:
    """The mean of the rows' means, so that a large task weighs no more than a small one."""
    return mean(map(mean, matrix)) if len(matrix) > 1 else None


def histories(matrix: Matrix) -> list[list[float]]:
    """For each task but the last, its scores from when it was learned to the end."""
    tasks = len(matrix[-2]) if len(matrix) > 1 else 0  # a continued run's first row has several
    columns = [[row[task] for row in matrix if task < len(row)] for task in range(tasks)]
    return [[s for s in column if s is not None] for column in columns if None not in column]


def backward_transfer(matrix: Matrix) -> Score:
    return mean(scores[-1] - scores[0] for scores in histories(matrix))


def forgetting(matrix: Matrix) -> Score:
    """The mean fall from a task's best earlier score. It is negative where tasks improve."""
    return mean(max(scores[:-1]) - scores[-1] for scores in histories(matrix))


def relative_forgetting(matrix: Matrix) -> Score:
    """The mean share of a task's first score that is lost, where that score is above 0."""
    return mean((s[0] - s[-1]) / s[0] for s in histories(matrix) if s[0] > 0)
