"""Count a sweep's jobs as they end, and say how far it is."""

import time
from collections.abc import Callable

from rcl.base.errors import RclError, RunBusyError, UserError
from rcl.record.formatting import format_duration


class Tally:
    def __init__(self, jobs: int, done: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.jobs, self.done, self.elsewhere = jobs, done, 0
        self.failures: list[BaseException] = []
        self.seconds_between_lines = 0.0
        self._clock, self._began, self._done_before = clock, clock(), done
        self._told_at = self._began

    @property
    def remaining(self) -> int:
        return self.jobs - self.done - len(self.failures) - self.elsewhere

    def open(self) -> None:
        print(f"Sweep of {self.jobs} jobs: {self.done} done, {self.remaining} to run.")

    def count(self, failure: BaseException | None) -> None:
        if failure is None:
            self.done += 1
        elif isinstance(failure, RunBusyError):
            self.elsewhere += 1
        else:
            self.failures.append(failure)
        now = self._clock()
        if self.remaining and now - self._told_at >= self.seconds_between_lines:
            self._told_at = now
            print(f"Sweep: {self._counts()}, {self.remaining} to go{self._estimate()}.", flush=True)

    def close(self) -> None:
        print(f"\nSweep ended: {self._counts()}.")

    def raise_failures(self) -> None:
        if self.failures:
            kind = UserError if all(isinstance(f, UserError) for f in self.failures) else RclError
            failed = f"{len(self.failures)} of {self.jobs} jobs failed."
            raise kind(f"{failed} The same command retries those.")

    def _counts(self) -> str:
        elsewhere = f", {self.elsewhere} running in another process" if self.elsewhere else ""
        return f"{self.done} done, {len(self.failures)} failed{elsewhere}"

    def _estimate(self) -> str:
        trained = self.done - self._done_before
        if not trained:
            return ""
        seconds = (self._told_at - self._began) / trained * self.remaining
        return f", about {format_duration(seconds)} left"
