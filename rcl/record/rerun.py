"""A run that `rerun=true` trains again. It can be stopped, and the same command goes on with it."""

from contextlib import suppress
from typing import Any

from rcl.base.errors import UserError
from rcl.base.files import make_folder, read_json, remove, write_json
from rcl.record.code import code_hash
from rcl.record.folder import Inputs, RunFolder
from rcl.record.identity import settings_hash

RERUN_FORMAT = 1


class Rerun(RunFolder):
    """Beside a finished run its files are kept apart, and they replace that run's at the end."""

    def __init__(self, run: RunFolder, config: dict[str, Any], inputs: Inputs) -> None:
        super().__init__(run.path)
        self.run = run
        self.keep_files_in(run.rerun_folder.path)
        self.purpose = {
            "settings_hash": settings_hash(config),
            "stream_hash": inputs.stream + (inputs.weights or ""),
            "code_hash": code_hash(config),
            "keep_features": bool(config.get("keep_features")),
        }

    @property
    def has_begun(self) -> bool:
        """Any other checkpoint here is just what the user wants to be rid of."""
        with suppress(UserError):
            return read_json(self.rerun_begun, RERUN_FORMAT).get("purpose") == self.purpose
        return False

    def begin(self, config: dict[str, Any], manifest: dict[str, Any], *, afresh: bool) -> None:
        make_folder(self.result.parent)
        super().begin(config, manifest, afresh=afresh)
        write_json({"purpose": self.purpose}, self.rerun_begun, RERUN_FORMAT)

    def finish(self, result: dict[str, Any]) -> None:
        super().finish(result)
        self.run.take_replacement()
        remove(self.rerun_pending)
        self.keep_files_in(self.path)
