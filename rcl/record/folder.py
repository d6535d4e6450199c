"""The files of one run."""

import csv
import io
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

import yaml

from rcl.base.errors import RunBusyError, UserError
from rcl.base.files import DamagedFileError, make_folder, read_json, write_json, write_whole
from rcl.record.identity import settings_hash

RESULT_FORMAT = 1
MANIFEST_FORMAT = 1
FAILURE_FORMAT = 1
BUFFER_COUNTS_FORMAT = 1
ORIGINS_FORMAT = 1
JOB_LIST_FORMAT = 1


class LogEntry(TypedDict):
    task: int  # tasks and epochs count from 1, and steps over the whole run
    epoch: int
    step: int
    values: dict[str, float]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.result = path / "result.json"
        self.failure = path / "failure.json"
        self.config = path / "config.yaml"
        self.manifest = path / "stream.json"
        self.sources = path / "sources.json"
        self.origins = path / "images.json"
        self.predictions = path / "predictions.npz"
        self.log = path / "log.csv"
        self.buffer_counts = path / "buffer_counts.json"
        self.model = path / "model.pt"
        self.state = path / "strategy.pt"
        self.wandb_id = path / "wandb_id.txt"
        self.rerun_pending = path / "rerun.pending"  # until a queued rerun has begun
        self.checkpoints = (path / "checkpoint.pt", path / "checkpoint.previous.pt")

    def features(self, task: int) -> Path:
        return self.path / f"features_task{task}.npz"

    @property
    def finished(self) -> bool:
        return self.result.exists()

    @property
    def status(self) -> str:
        if self.finished:
            return "finished"
        if self.failure.exists():
            return "failed"
        return "started" if any(path.exists() for path in self.checkpoints) else "new"

    def read_result(self) -> dict[str, Any]:
        keys = ("config", "stream", "matrices", "summary", "environment")
        return self._read(self.result, RESULT_FORMAT, *keys)

    def read_earlier_result(self) -> dict[str, Any]:
        if not self.finished:
            raise UserError(
                f"continue_from={self.path} is no finished run. Give the folder that holds a "
                "run's result.json."
            )
        return self.read_result()

    def read_manifest(self) -> dict[str, Any]:
        return self._read(self.manifest, MANIFEST_FORMAT, "tasks")

    def read_origins(self) -> tuple[Path, list[list[Any]]]:
        """The folder in which the image files' paths start, and a row for each of them."""
        if not self.origins.exists():
            return Path(), []
        record = self._read(self.origins, ORIGINS_FORMAT, "root", "images")
        return Path(record["root"]), record["images"]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Only one process trains a run. The system frees the lock however that process ends."""
        from filelock import FileLock, Timeout  # a skipped run need not wait for this import

        make_folder(self.path)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise RunBusyError(
                f"Another process is already training {self.path}. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write in {self.path}: {error}. Choose another out.") from error
        try:
            yield
        finally:
            lock.release()

    def check_same_run(self, config: dict[str, Any], stream_hash: str) -> None:
        """Refuse to go on from a result or a checkpoint that other settings or other data made."""
        if self.finished:
            result = self.read_result()
            saved = {"settings_hash": settings_hash(result["config"]), **result["stream"]}
        elif any(path.exists() for path in self.checkpoints):
            saved = self._read(self.manifest, MANIFEST_FORMAT, "settings_hash", "hash")
        else:
            return
        if settings_hash(config) not in (saved["settings_hash"], self._hash_of_config()):
            raise UserError(
                f"{self.path} holds a run with other settings. "
                "Choose another folder, or replace that run with rerun=true."
            )
        if saved["hash"] != stream_hash:
            raise UserError(
                f"The data has changed since {self.path} was trained.\n"
                "Restore it, or replace that run with rerun=true."
            )

    def _hash_of_config(self) -> str | None:
        """An earlier release may have stored another hash for the same settings."""
        with suppress(OSError, ValueError, AttributeError, yaml.YAMLError):
            return settings_hash(yaml.safe_load(self.config.read_text(encoding="utf-8")))
        return None

    def begin(self, config: dict[str, Any], manifest: dict[str, Any], *, afresh: bool) -> None:
        stale = []
        if afresh:
            stale += [*self.checkpoints, self.result, self.sources, self.predictions, self.log]
            stale += [self.buffer_counts, self.model, self.state, self.wandb_id, self.origins]
            stale += self.path.glob("features_task*.npz")
        for path in (*stale, self.failure, self.rerun_pending):
            path.unlink(missing_ok=True)
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_whole(self.config, text.encode())
        manifest = {"settings_hash": settings_hash(config), **manifest}
        write_json(manifest, self.manifest, MANIFEST_FORMAT)

    def write_log(self, log: Sequence[LogEntry]) -> None:
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        table.writerow(("task", "epoch", "step", "name", "value"))
        for entry in log:
            position = (entry["task"], entry["epoch"], entry["step"])
            table.writerows((*position, name, value) for name, value in entry["values"].items())
        write_whole(self.log, text.getvalue().encode())

    def write_buffer_counts(self, counts: Sequence[Sequence[int]], names: Sequence[str]) -> None:
        record = {"class_names": names, "counts": counts}
        write_json(record, self.buffer_counts, BUFFER_COUNTS_FORMAT)

    def write_origins(self, root: Path, origins: Mapping[int, Sequence[str]]) -> None:
        images = [[number, *origin] for number, origin in origins.items()]
        columns = ["id", "file", "group", "split", "digest"]
        record = {"root": str(root.absolute()), "columns": columns, "images": images}
        write_json(record, self.origins, ORIGINS_FORMAT, indent=None)

    def finish(self, result: dict[str, Any]) -> None:
        write_json(result, self.result, RESULT_FORMAT)
        for leftover in self.path.glob("checkpoint.*"):
            leftover.unlink()

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.write_failure(error)
            raise

    def write_failure(self, error: Exception) -> None:
        failure = {
            "error": type(error).__name__,
            "message": str(error),
            "traceback": "".join(traceback.format_exception(error)),
        }
        with suppress(UserError):  # a full disk must not hide the first error
            write_json(failure, self.failure, FAILURE_FORMAT)

    def read_failure(self) -> dict[str, Any]:
        return self._read(self.failure, FAILURE_FORMAT, "error", "message")

    def _read(self, path: Path, version: int, *keys: str) -> dict[str, Any]:
        try:
            record = read_json(path, version)
            if missing := [key for key in keys if key not in record]:
                raise DamagedFileError(f"Cannot read {path}: it has no {missing[0]}.")
        except DamagedFileError as error:
            raise DamagedFileError(
                f"{error}\nRestore it, or train again with rerun=true."
            ) from None
        return record
