"""Mirror a run's losses and scores to Weights & Biases. The local files stay the record."""

import os
import secrets
from collections.abc import Callable
from typing import Literal, cast

from rcl.files import write_whole
from rcl.results.folder import LogEntry, RunFolder
from rcl.results.watcher import Opening, Watcher

Mode = Literal["online", "offline", "disabled"]


class WandbView(Watcher):
    def __init__(
        self, *, project: str, entity: str | None, mode: Mode, tell: Callable[[str], None] = print
    ) -> None:
        self.project, self.entity, self.mode, self.say = project, entity, mode, tell
        self.exit_code = 1

    def opened(self, opening: Opening) -> None:
        os.environ.setdefault("WANDB_SILENT", "true")
        import wandb

        folder = opening.folder
        if not folder.wandb_id.exists():
            write_whole(folder.wandb_id, secrets.token_hex(8).encode())

        def start(mode: Mode) -> wandb.Run:
            return wandb.init(
                project=self.project,
                entity=self.entity,
                name=folder.path.name,
                id=folder.wandb_id.read_text().strip(),
                resume="allow" if mode == "online" else None,
                mode=mode,
                dir=folder.path,
                config=opening.config,
                settings=wandb.Settings(console="off", init_timeout=30),
            )

        mode = (
            cast(Mode, os.environ.get("WANDB_MODE", "online"))
            if self.mode == "online"
            else self.mode
        )
        try:
            # Left to itself, wandb would wait for a key at a prompt with no time-out.
            if mode == "online" and not wandb.login(prompt=False, verify=False):
                raise wandb.Error("not logged in")
            self.run = start(mode)
        except wandb.Error as error:
            cause = str(error).partition("\n")[0]
            self.say(f"W&B: {cause}, so this run is logged offline. `wandb sync` uploads it later.")
            self.run = start("offline")
        # An offline resume restarts wandb's own step, so the curves follow ours.
        self.run.define_metric("*", step_metric="step")
        if self.run.url:
            self.say(f"W&B: {self.run.url}")

    def logged(self, entry: LogEntry) -> None:
        position = {"step": entry["step"], "task": entry["task"], "epoch": entry["epoch"]}
        self.run.log(position | entry["values"])

    def finished(self, folder: RunFolder) -> None:
        self.run.summary.update(folder.read_result()["summary"])
        self.exit_code = 0

    def close(self) -> None:
        if hasattr(self, "run"):
            self.run.finish(self.exit_code)  # or the jobs of a sweep would share one run
