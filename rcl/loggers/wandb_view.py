"""Mirror a run to Weights & Biases as it trains. The local files stay the record."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from rcl.base.errors import first_line
from rcl.base.files import DamagedFileError, atomic_write
from rcl.loggers.wandb_place import check_project, default_project
from rcl.loggers.wandb_run import (
    Mode,
    client_mode,
    columns,
    drop_client,
    hide_from_sync,
    id_in,
    log_entry,
    log_result,
    logged_in,
    mark_replaced,
    open_run,
    read_log,
    start_run,
    under_agent,
)
from rcl.record.folder import LogEntry, RunFolder
from rcl.record.watcher import Opening, Watcher

if TYPE_CHECKING:
    from wandb import Run

LATER = "`python -m rcl.upload` sends it later."
RETIRED_LATER = "`python -m rcl.upload` takes it out of the means."


class WandbView(Watcher):
    def __init__(
        self,
        *,
        project: str,
        entity: str | None,
        mode: Mode,
        group: str | None = None,
        tell: Callable[[str], None] = print,
    ) -> None:
        self.project, self.entity = project or default_project(), entity or None
        self.mode, self.group = mode, group or None
        check_project(self.project)
        self.say, self.exit_code, self.live = tell, 1, False

    def opened(self, opening: Opening) -> None:
        self._start(opening.folder, opening.config, "train")

    def skipped(self, folder: RunFolder) -> None:
        """A sweep's agent needs the score of each point that it asks for, trained now or not."""
        if not under_agent():
            return
        result = folder.read_result()
        self._start(folder, result["config"], "repeat" if folder.wandb_id.exists() else "train")
        with suppress(DamagedFileError):  # the score matters, and the curves do not
            for entry in read_log(folder.latest_log):
                self.logged(entry)
        self.finished(folder)

    def _start(self, folder: RunFolder, config: Mapping[str, Any], job_type: str) -> None:
        with self._harmless():
            mode, obstacle = client_mode() if self.mode == "online" else self.mode, None
            try:
                if mode == "online" and not logged_in():
                    obstacle = "not logged in"
                else:
                    self.run = self._open(folder, config, job_type, mode)
            except Exception as error:
                obstacle = first_line(error)
                drop_client()
            if obstacle:
                self.run = self._open(folder, config, job_type, "offline")
                self.say(f"W&B: {obstacle}, so this run is logged offline. {LATER}")
            self.live, self.exit_code = True, 1
            if self.run.url:
                self.say(f"W&B: {self.run.url}")

    def _open(
        self, folder: RunFolder, config: Mapping[str, Any], job_type: str, mode: Mode
    ) -> "Run":
        details: dict[str, Any] = {
            "project": self.project,
            "entity": self.entity,
            "group": self.group,
            "job_type": job_type,
            "name": folder.path.name,
            "config": columns(config, folder.path),
        }
        if not under_agent():
            return start_run(folder.wandb_id, mode, home=folder.path, **details)
        if job_type == "repeat":  # or its seed would count twice
            details["config"]["variant"] = "repeat"
        run = open_run(None, mode, folder.path, **details)
        if job_type == "train" and not (
            folder.wandb_id.exists() and id_in(folder.wandb_id) == run.id
        ):
            folder.retire_wandb_id()  # of an attempt that was stopped
            atomic_write(folder.wandb_id, run.id.encode())
        return run

    def logged(self, entry: LogEntry) -> None:
        if self.live:
            with self._harmless():
                log_entry(self.run, entry)

    def finished(self, folder: RunFolder) -> None:
        if self.live:
            with self._harmless():
                log_result(self.run, folder.read_result())
                self.exit_code = 0
        if self.live and folder.replaced_wandb_ids():
            self._retire_replaced(folder)

    def _retire_replaced(self, folder: RunFolder) -> None:
        try:
            hide_from_sync(folder)
            if self.run.offline:
                self.say(f"W&B: this run replaces another. If that one was sent, {RETIRED_LATER}")
            elif not self.run.disabled:
                mark_replaced(folder, entity=self.run.entity, project=self.run.project)
        except Exception as error:
            self.say(f"W&B: {first_line(error)}. The replaced run still counts: {RETIRED_LATER}")

    def close(self) -> None:
        if self.live:
            self.live = False
            with self._harmless():
                self.run.finish(self.exit_code)  # or the jobs of a sweep would share one run

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """No fault of the service or of its client may cost a run."""
        try:
            yield
        except Exception as error:
            self.say(f"W&B: {first_line(error)}. The run goes on without it. {LATER}")
            if self.live:
                self.live = False
                with suppress(Exception):
                    self.run.finish(1)
            drop_client()
