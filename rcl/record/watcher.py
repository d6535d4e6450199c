"""What a run reports as it goes. The terminal and W&B are both views of these events."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from rcl.record.folder import LogEntry, RunFolder


class Opening(NamedTuple):
    folder: RunFolder
    config: dict[str, Any]
    stream: dict[str, Any]
    hardware: dict[str, Any]
    log: Sequence[LogEntry] = ()  # from before a resume


class Position(NamedTuple):
    task: int  # from 1, as is the epoch
    tasks: int
    epoch: int
    step: int  # over the whole run
    steps: int
    work_left: float  # in steps of the present cost
    epochs: int | None = None  # of the present stage
    stage: str = ""


class Watcher:
    def opened(self, opening: Opening) -> None: ...

    def tell(self, line: str) -> None: ...

    def embedded(self, images: int, total: int) -> None:
        """Of the images that the feature cache lacked. The first call has none."""

    def stepped(self, position: Position) -> None: ...

    def logged(self, entry: LogEntry) -> None: ...

    def task_scored(self, position: Position, scores: Mapping[str, float | None]) -> None: ...

    def finished(self, folder: RunFolder) -> None: ...

    def skipped(self, folder: RunFolder) -> None: ...

    def close(self) -> None: ...


class Watchers(Watcher):
    """Passes each event on to several watchers."""

    def __init__(self, watchers: Sequence[Watcher]) -> None:
        self.watchers = watchers

    def opened(self, opening: Opening) -> None:
        for watcher in self.watchers:
            watcher.opened(opening)

    def tell(self, line: str) -> None:
        for watcher in self.watchers:
            watcher.tell(line)

    def embedded(self, images: int, total: int) -> None:
        for watcher in self.watchers:
            watcher.embedded(images, total)

    def stepped(self, position: Position) -> None:
        for watcher in self.watchers:
            watcher.stepped(position)

    def logged(self, entry: LogEntry) -> None:
        for watcher in self.watchers:
            watcher.logged(entry)

    def task_scored(self, position: Position, scores: Mapping[str, float | None]) -> None:
        for watcher in self.watchers:
            watcher.task_scored(position, scores)

    def finished(self, folder: RunFolder) -> None:
        for watcher in self.watchers:
            watcher.finished(folder)

    def skipped(self, folder: RunFolder) -> None:
        for watcher in self.watchers:
            watcher.skipped(folder)

    def close(self) -> None:
        with ExitStack() as stack:
            for watcher in self.watchers:
                stack.callback(watcher.close)
