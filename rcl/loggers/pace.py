"""How long a run has left, from the pace of its latest steps."""

from collections import deque
from itertools import pairwise
from statistics import fmean

from rcl.record.watcher import Position

WINDOW_STEPS = 200


class Pace:
    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=WINDOW_STEPS)
        self._task = 0

    def seconds_left(self, position: Position, now: float) -> float | None:
        """Call this at every step. None until two steps of the task have been seen."""
        if position.task != self._task:  # each task has its own cost, and a pause before it
            self._times.clear()
            self._task = position.task
        self._times.append(now)
        if len(self._times) < 2:
            return None
        gaps = sorted(later - earlier for earlier, later in pairwise(self._times))
        return position.work_left * fmean(gaps[:-1] or gaps)  # the longest may be a laptop's sleep
