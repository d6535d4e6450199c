"""Mirror a run to Weights & Biases as it trains. The local files stay the record."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import cast

from rcl.base.errors import first_line
from rcl.loggers.wandb_run import (
    Mode,
    columns,
    drop_client,
    log_entry,
    log_result,
    logged_in,
    start_run,
)
from rcl.record.folder import LogEntry, RunFolder
from rcl.record.watcher import Opening, Watcher

LATER = "`python -m rcl.upload` sends it later."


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
        self.project, self.entity, self.mode, self.group = project, entity, mode, group
        self.say, self.exit_code, self.live = tell, 1, False

    def opened(self, opening: Opening) -> None:
        start = partial(
            start_run,
            opening.folder.wandb_id,
            project=self.project,
            entity=self.entity,
            group=self.group,
            job_type="train",
            name=opening.folder.path.name,
            config=columns(opening.config),
        )
        mode = self.mode
        if mode == "online":
            mode = cast(Mode, os.environ.get("WANDB_MODE", "online"))
        with self._harmless():
            obstacle = None
            try:
                if mode == "online" and not logged_in():
                    obstacle = "not logged in"
                else:
                    self.run = start(mode)
            except Exception as error:
                obstacle = first_line(error)
                drop_client()
            if obstacle:
                self.run = start("offline")
                self.say(f"W&B: {obstacle}, so this run is logged offline. {LATER}")
            self.live, self.exit_code = True, 1
            if self.run.url:
                self.say(f"W&B: {self.run.url}")

    def logged(self, entry: LogEntry) -> None:
        if self.live:
            with self._harmless():
                log_entry(self.run, entry)

    def finished(self, folder: RunFolder) -> None:
        if self.live:
            with self._harmless():
                log_result(self.run, folder.read_result())
                self.exit_code = 0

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
