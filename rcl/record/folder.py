"""The files of one run."""

import csv
import io
import secrets
import shutil
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import yaml

from rcl.base.errors import RunBusyError, UserError, first_line
from rcl.base.files import (
    DamagedFileError,
    FileInUseError,
    atomic_write,
    make_folder,
    move,
    read_json,
    remove,
    write_json,
)
from rcl.base.yaml_files import read_yaml
from rcl.record.identity import same_settings
from rcl.record.migrations import MANIFEST_FORMAT, RESULT_FORMAT, migrate_result
from rcl.record.migrations.settings import migrate_config

FAILURE_FORMAT = 1
BUFFER_COUNTS_FORMAT = 1
ORIGINS_FORMAT = 1
JOB_LIST_FORMAT = 1
REPLACEMENT = "replacement"  # the subfolder in which a finished run is trained again


class LogEntry(TypedDict):
    task: int  # tasks and epochs count from 1, and steps over the whole run
    epoch: int
    step: int
    values: dict[str, float]


class Inputs(NamedTuple):
    """The digests of what a run reads beside its settings."""

    stream: str
    weights: str | None = None  # of the backbone's local files


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rerun_pending = path / "rerun.pending"  # until a queued rerun has finished
        self.keep_files_in(path)

    def keep_files_in(self, path: Path) -> None:
        self.result = path / "result.json"
        self.failure = path / "failure.json"
        self.config = path / "config.yaml"
        self.manifest = path / "stream.json"
        self.sources = path / "sources.json"
        self.origins = path / "images.json"
        self.sketches = path / "sketches.npz"
        self.predictions = path / "predictions.npz"
        self.log = path / "log.csv"
        self.spare_log = path / "log.latest.csv"  # only while log.csv is open in Excel
        self.buffer_counts = path / "buffer_counts.json"
        self.model = path / "model.pt"
        self.state = path / "strategy.pt"
        self.wandb_id = path / "wandb_id.txt"
        self.rerun_begun = path / "rerun.json"
        self.rerun_moving = path / "rerun.moving"
        self.checkpoints = (path / "checkpoint.pt", path / "checkpoint.previous.pt")

    def features(self, task: int) -> Path:
        return self.result.with_name(f"features_task{task}.npz")

    @property
    def rerun_folder(self) -> "RunFolder":
        """Where a rerun has its files."""
        return RunFolder(self.path / REPLACEMENT) if self.finished else self

    @property
    def latest_log(self) -> Path:
        return self.spare_log if self.spare_log.exists() else self.log

    @property
    def finished(self) -> bool:
        return self.result.exists()

    @property
    def status(self) -> str:
        if self.finished:
            return "finished"
        if self.failure.exists():
            return "failed"
        return "started" if self.has_checkpoint else "new"

    @property
    def has_checkpoint(self) -> bool:
        return any(path.exists() for path in self.checkpoints)

    def read_result(self) -> dict[str, Any]:
        keys = ("config", "stream", "matrices", "summary", "environment")
        return migrate_result(self._read(self.result, RESULT_FORMAT, *keys))

    def read_config(self) -> dict[str, Any]:
        """Of a run that has begun."""
        if self.finished:
            return self.read_result()["config"]
        try:
            return migrate_config(read_yaml(self.config))
        except (OSError, ValueError, AttributeError, yaml.YAMLError) as error:
            raise DamagedFileError(f"Cannot read {self.config}: {first_line(error)}.") from error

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

    def check_same_run(self, config: dict[str, Any], inputs: Inputs) -> None:
        """Refuse to go on from a result or a checkpoint that other settings or other data made."""
        if self.finished:
            stream = self.read_result()["stream"]
        elif self.has_checkpoint:
            stream = self._read(self.manifest, MANIFEST_FORMAT, "hash")
        else:
            return
        if not same_settings(config, self.read_config()):
            raise UserError(
                f"{self.path} holds a run with other settings. "
                "Choose another folder, or replace that run with rerun=true."
            )
        if stream["hash"] != inputs.stream:
            raise UserError(
                f"The data has changed since {self.path} was trained.\n"
                "Restore it, or replace that run with rerun=true."
            )
        if inputs.weights and self.read_manifest().get("weights") not in (None, inputs.weights):
            raise UserError(
                f"The backbone's weights have changed since {self.path} was trained.\n"
                "Restore them, or replace that run with rerun=true."
            )

    def begin(self, config: dict[str, Any], manifest: dict[str, Any], *, afresh: bool) -> None:
        if afresh:
            self._clear()
        remove(self.failure)
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        atomic_write(self.config, text.encode())
        write_json(manifest, self.manifest, MANIFEST_FORMAT)

    def _clear(self) -> None:
        """The result goes first, so that it never stands beside another run's files."""
        stale = [self.result, self.rerun_begun, self.rerun_moving, *self.checkpoints, self.failure]
        stale += [self.sources, self.predictions, self.buffer_counts, self.model, self.state]
        stale += [self.origins, self.sketches]
        for path in (*stale, *self.result.parent.glob("features_task*.npz")):
            remove(path)
        self.retire_wandb_id()
        for path in (self.log, self.spare_log):
            with suppress(FileInUseError):
                remove(path)

    def retire_wandb_id(self) -> None:
        """It is kept until W&B has been told that its run no longer counts."""
        if self.wandb_id.exists():
            move(self.wandb_id, self.path / f"wandb_replaced.{secrets.token_hex(4)}.txt")

    def replaced_wandb_ids(self) -> list[Path]:
        return sorted(self.path.glob("wandb_replaced.*.txt"))

    def take_replacement(self) -> bool:
        """Move a finished rerun's files here. A move that was cut short can be repeated."""
        new = RunFolder(self.path / REPLACEMENT)
        if not new.finished:
            return False
        if not new.rerun_moving.exists():  # from then on, the files here may be the new ones
            self._clear()
            atomic_write(new.rerun_moving, b"")
        if new.log.exists():
            self._put_log(new.latest_log.read_bytes())
        staying = {new.result, new.log, new.spare_log, new.rerun_moving}
        for file in sorted(set(new.path.iterdir()) - staying):
            move(file, self.path / file.name)
        move(new.result, self.result)
        remove(self.rerun_pending)
        shutil.rmtree(new.path, ignore_errors=True)
        return True

    def write_log(self, log: Sequence[LogEntry]) -> None:
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        table.writerow(("task", "epoch", "step", "name", "value"))
        for entry in log:
            position = (entry["task"], entry["epoch"], entry["step"])
            table.writerows((*position, name, value) for name, value in entry["values"].items())
        self._put_log(text.getvalue().encode())

    def _put_log(self, content: bytes) -> None:
        """People watch this file in Excel, which must not stop the training."""
        with suppress(FileInUseError):
            try:
                atomic_write(self.log, content)
            except FileInUseError:
                atomic_write(self.spare_log, content)
            else:
                remove(self.spare_log)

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
        for leftover in (*self.result.parent.glob("checkpoint.*"), self.rerun_begun):
            with suppress(FileInUseError):
                remove(leftover)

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
