"""A sweep's job as a person sees it: one line, and whatever the earlier jobs have not said."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rcl.loggers.terminal import Terminal
from rcl.record.code import code_hash
from rcl.record.folder import RunFolder
from rcl.record.formatting import format_duration, format_scores
from rcl.record.provenance import code_change_note
from rcl.record.watcher import Opening, Position

SHOWN = ("class_il", "task_il", "average_incremental", "f1", "auroc", "map")


class BriefTerminal(Terminal):
    told: ClassVar[set[str]] = set()  # by this process, in the present sweep

    def tell(self, line: str) -> None:
        if line not in self.told:
            self.told.add(line)
            super().tell(line)

    def introduce(self, opening: Opening) -> None:
        self.tell(self.device_line(opening))

    def progress(self, line: str) -> None:
        """Only a terminal shows it, in its bar."""

    def task_scored(self, position: Position, scores: Mapping[str, float | None]) -> None:
        pass

    def finished(self, folder: RunFolder) -> None:
        self.close()
        result = folder.read_result()
        self._conclude(folder, result, f"in {format_duration(result['cost']['total_seconds'])}")

    def skipped(self, folder: RunFolder) -> None:
        result = folder.read_result()
        self._conclude(folder, result, "already finished")
        if result["environment"]["code_hash"] != code_hash(result["config"]):
            self.tell(code_change_note("some of these runs"))

    def _conclude(self, folder: RunFolder, result: Mapping[str, Any], ending: str) -> None:
        scores = {name: score for name, score in result["summary"].items() if name in SHOWN}
        self.tell(f"{folder.path.name}: {format_scores(scores)}, {ending}")
        self._warnings(result)
