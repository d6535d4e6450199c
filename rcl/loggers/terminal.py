"""A run as a person sees it: a progress bar in a terminal, plain lines in a pipe, or one line."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, ClassVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from rcl.base.wording import condensed, counted, printable_lines, some
from rcl.data.messages import WARNING
from rcl.record.code import code_hash
from rcl.record.folder import RunFolder
from rcl.record.formatting import LABELS, format_duration, format_score, format_scores
from rcl.record.provenance import code_change_note
from rcl.record.watcher import Opening, Position, Watcher

WINDOW_STEPS = 200
SETTLING_SECONDS = 10  # the pace is trusted from here on
LINE_SECONDS = 30
LONG_RUN_SECONDS = 3600
NAMED_CLASSES = 6
SHOWN = ("class_il", "task_il", "average_incremental", "f1", "auroc", "map")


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


class Terminal(Watcher):
    def __init__(
        self, console: Console | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.console = console or Console()
        self.clock = clock
        self.pace = Pace()
        self.warned = False
        self.embedding_since: float | None = None
        self.bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
        )
        self.bar_row = self.bar.add_task("Starting", total=None, left="")

    def tell(self, line: str) -> None:
        self.console.print(Text(printable_lines(line)), soft_wrap=True)

    def opened(self, opening: Opening) -> None:
        self.config = opening.config
        self.introduce(opening)
        self.settled_at = self.next_line_at = self.clock() + SETTLING_SECONDS
        if self.console.is_terminal:
            self.bar.start()

    def progress(self, line: str) -> None:
        self.tell(line)

    def introduce(self, opening: Opening) -> None:
        self.tell(f"Run {opening.folder.path.name}")
        tasks = opening.stream["tasks"]
        columns = {
            "Task": [str(number) for number in range(1, len(tasks) + 1)],
            "Images": [str(task["train"]) for task in tasks],
            "Domain": [task["domain"] for task in tasks],
            "Classes": [some(task["classes"], NAMED_CLASSES) for task in tasks],
        }
        if len(set(columns["Domain"])) == 1:
            del columns["Domain"]
        self._table(list(columns), zip(*columns.values(), strict=True), left=("Classes",))
        self.tell(self.device_line(opening))

    def device_line(self, opening: Opening) -> str:
        line = "Device {device} ({device_name}), precision {precision}, threads {threads}"
        return line.format(**opening.hardware)

    def embedded(self, images: int, total: int) -> None:
        now = self.clock()
        if self.embedding_since is None:
            self.embedding_since = now
            self.tell(f"Embedding {counted(total, 'image')}, which later runs will not need to do")
        if images == total:
            self.bar.reset(self.bar_row, description="Learning", total=None, left="")
        elif images:
            seconds = (now - self.embedding_since) * (total - images) / images
            where, left = f"Embedded {images:,}/{total:,}", f"{format_duration(seconds)} left"
            if self.console.is_terminal:
                self.bar.update(
                    self.bar_row, description=where, completed=images, total=total, left=left
                )
            elif now >= self.next_line_at:
                self.progress(f"{where}, {left}")
                self.next_line_at = now + LINE_SECONDS

    def stepped(self, position: Position) -> None:
        now = self.clock()
        seconds = self.pace.seconds_left(position, now)
        if seconds is None:
            return
        where = f"Task {position.task}/{position.tasks}"
        where += f", {position.stage}" if position.stage else ""
        where += f", epoch {position.epoch}/{position.epochs or self.config['epochs']}"
        left = f"{format_duration(seconds)} left"
        if self.console.is_terminal:
            self.bar.update(
                self.bar_row,
                description=where,
                completed=position.step,
                total=position.steps,
                left=left,
            )
        elif now >= self.next_line_at:
            self.progress(f"{where}, step {position.step}/{position.steps}, {left}")
            self.next_line_at = now + LINE_SECONDS
        if seconds >= LONG_RUN_SECONDS and now >= self.settled_at and not self.warned:
            self.warned = True
            is_quick = self.config.get("protocol") == "quick"
            remedy = "Fewer epochs or a GPU" if is_quick else "protocol=quick"
            self.tell(
                f"This run will take about {format_duration(seconds)} here. {remedy} would be much "
                "shorter. Ctrl-C saves, and the same command resumes."
            )

    def task_scored(self, position: Position, scores: Mapping[str, float | None]) -> None:
        self.tell(f"After task {position.task}/{position.tasks}: {format_scores(scores)}")

    def matrix(self, result: Mapping[str, Any]) -> None:
        matrices, tasks = result["matrices"], len(result["stream"]["tasks"])
        # The first matrix with scores: a strategy that is told the task has no Class-IL.
        metric = max(matrices, key=lambda name: result["summary"][name] is not None)
        rows = [
            [f"after task {len(row)}"]
            + [format_score(metric, score, multi_label="f1" in matrices) for score in row]
            for row in matrices[metric]
        ]
        header = [LABELS[metric], *(f"task {number}" for number in range(1, tasks + 1))]
        self._table(header, rows, left=header[:1])

    def finished(self, folder: RunFolder) -> None:
        self.close()
        result = folder.read_result()
        self.tell("")
        self.matrix(result)
        self.tell(f"\nSummary: {format_scores(result['summary'])}")
        for name in result.get("metrics", {}):
            score = result["summary"][name]
            self.tell(f"{name}: {'-' if score is None else format(score, '.4g')}")
        if "findings" in result:
            self._findings(result["findings"])
        warnings = result.get("warnings") or []
        for note in condensed(note for note in result["notes"] if note not in warnings):
            self.tell(f"Note: {note}")
        self._warnings(result)
        cost = result["cost"]
        work = f"Trained {cost['steps']} steps"
        if cost.get("embedded_images"):
            work += f" and embedded {counted(cost['embedded_images'], 'image')}"
        self.tell(f"{work} in {format_duration(cost['train_seconds'])}")
        self.tell(f"Folder: {folder.path}")

    def skipped(self, folder: RunFolder) -> None:
        result = folder.read_result()
        self.tell(f"Skipped, as it is already finished: {folder.path}")
        self.tell(f"Summary: {format_scores(result['summary'])}")
        self._warnings(result)
        if result["environment"]["code_hash"] != code_hash(result["config"]):
            self.tell(code_change_note("this run"))
        if folder.rerun_folder.rerun_begun.exists():
            self.tell("A rerun of it has not finished. rerun=true goes on with that.")

    def close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def _warnings(self, result: Mapping[str, Any]) -> None:
        for warning in condensed(result.get("warnings") or []):
            self.tell(WARNING + warning.removeprefix(WARNING))  # a reader's already has it

    def _findings(self, findings: Sequence[Mapping[str, Any]]) -> None:
        def interval(score: Mapping[str, Any]) -> str:
            if None in score.values():
                return "-"
            return "{value:.2f} {low:.2f}-{high:.2f}".format(**score).replace("0.", ".")

        domains = len({entry["domain"] for entry in findings}) > 1
        rows = [
            [entry["class"] + f" ({entry['domain']})" * domains, str(entry["positives"])]
            + [interval(entry[name]) for name in ("sensitivity", "specificity", "auroc")]
            for entry in findings
        ]
        header = ["With 95% intervals", "Positives", "Sensitivity", "Specificity", "AUROC"]
        self._table(header, rows, left=header[:1])

    def _table(
        self, header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[str]
    ) -> None:
        table = Table(box=None, pad_edge=False)
        for title in header:
            table.add_column(title, justify="left" if title in left else "right", overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable_lines(cell)) for cell in row))
        self.console.print(table)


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
