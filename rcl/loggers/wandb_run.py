"""What a W&B run holds, whether it is logged during training or uploaded afterwards."""

import csv
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rcl.base.errors import RclError, UserError, first_line
from rcl.base.files import DamagedFileError, atomic_write, remove
from rcl.loggers.wandb_place import client_root, show_to_sync, sync_folder
from rcl.record.folder import LogEntry, RunFolder
from rcl.record.lineage import family_hash
from rcl.record.sharing import without_paths

if TYPE_CHECKING:
    from wandb import Run

Mode = Literal["online", "offline", "disabled"]
# Left to itself, wandb waits for a lost connection for ever at a run's end.
START_SECONDS, FINISH_SECONDS = 30, 60
OFFLINE = ("offline", "dryrun")
REPLACED = "replaced"


def logged_in() -> bool:
    """Left to itself, wandb would wait for a key at a prompt with no time-out."""
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return bool(wandb.login(prompt=False, verify=False))


def client_mode() -> Mode:
    """As WANDB_MODE or the command `wandb offline` has set it."""
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    mode = wandb.setup().settings.mode
    return "disabled" if mode == "disabled" else "offline" if mode in OFFLINE else "online"


def switched_off(mode: Mode) -> UserError:
    return UserError(
        f"W&B is set to {mode} here, and this command needs it online. "
        "Unset WANDB_MODE, or run `wandb online`."
    )


def under_agent() -> bool:
    """A W&B sweep's agent gives each of its runs an id, and the client then ignores ours."""
    return bool(os.environ.get("WANDB_SWEEP_ID"))


def start_run(id_file: Path, mode: Mode, *, home: Path | None = None, **details: Any) -> "Run":
    """The same file gives the same run again. The client's files go beside it, or in `home`."""
    if not id_file.exists():
        atomic_write(id_file, secrets.token_hex(8).encode())
    return open_run(id_file.read_text().strip(), mode, home or id_file.parent, **details)


def open_run(run_id: str | None, mode: Mode, home: Path, **details: Any) -> "Run":
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    run = wandb.init(
        id=run_id,
        resume="allow" if mode == "online" else None,
        mode=mode,
        dir=client_root(home),
        settings=wandb.Settings(
            console="off",
            # These would send the command line, the working folder and the repository's address.
            x_disable_meta=True,
            disable_git=True,
            init_timeout=START_SECONDS,
            finish_timeout=FINISH_SECONDS,
            finish_timeout_raises=True,
        ),
        **details,
    )
    # An offline resume restarts wandb's own step, so the curves follow ours.
    run.define_metric("*", step_metric="step")
    if mode == "offline":
        show_to_sync(run)
    return run


def columns(config: Mapping[str, Any], folder: Path = Path("run")) -> dict[str, Any]:
    """The config without its paths, and a `variant` that only the seeds of one setting share."""
    ratio, size = config.get("imbalance_ratio", {}).get("value"), config["buffer"].get("size")
    words = [config["strategy"]["name"], size and f"buffer{size}", config["dataset"]["name"]]
    words += [ratio and f"ratio{ratio:g}", family_hash(config, folder)]
    return {**without_paths(config), "variant": "-".join(filter(None, words))}


def read_log(path: Path) -> list[LogEntry]:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            lines = groupby(csv.DictReader(file), lambda x: (x["task"], x["epoch"], x["step"]))
            return [
                LogEntry(
                    task=int(task),
                    epoch=int(epoch),
                    step=int(step),
                    values={line["name"]: float(line["value"]) for line in together},
                )
                for (task, epoch, step), together in lines
            ]
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise DamagedFileError(f"Cannot read {path}: {error}.") from error


def log_entry(run: "Run", entry: LogEntry) -> None:
    run.log(
        {"step": entry["step"], "task": entry["task"], "epoch": entry["epoch"]} | entry["values"]
    )


def log_result(run: "Run", result: Mapping[str, Any]) -> None:
    import wandb

    tasks = [f"task{number}" for number in range(1, len(result["stream"]["tasks"]) + 1)]
    curves: dict[int, dict[str, float]] = {}
    tables = {}
    for metric, matrix in result["matrices"].items():
        rows = [[len(row), *row, *[None] * (len(tasks) - len(row))] for row in matrix]
        tables[f"matrix/{metric}"] = wandb.Table(columns=["after_task", *tasks], data=rows)
        for task in tasks:
            run.define_metric(f"{metric}_by_task/{task}", step_metric="task")
        for row in matrix:
            curves.setdefault(len(row), {}).update(
                (f"{metric}_by_task/{task}", score)
                for task, score in zip(tasks, row, strict=False)
                if score is not None
            )
    for after_task, scores in curves.items():
        run.log({"task": after_task, **scores})
    cost = {f"cost/{name}": amount for name, amount in result["cost"].items()}
    run.summary.update(result["summary"] | cost)
    run.log(tables)
    run.summary["weights_sha256"] = result["weights_sha256"]  # last, so it marks a whole run


@contextmanager
def refusals_explained(remedy: str) -> Iterator[None]:
    try:
        yield
    except RclError:
        raise
    except Exception as error:  # the client's errors share no class
        checks = "Check the connection, --project and --entity."
        raise UserError(f"W&B failed: {first_line(error)}.\n{checks} {remedy}") from error


def drop_client() -> None:
    """After a fault the client may be dead, or hold on to the run's id."""
    import wandb

    with suppress(Exception, SystemExit):  # it exits with a dead client's status
        wandb.teardown()
    wandb.run = None  # or the next job would be handed this run


def hide_from_sync(folder: RunFolder) -> None:
    """`wandb sync` passes over a run that bears its mark of having been sent."""
    ids = set(map(id_in, folder.replaced_wandb_ids()))
    for root in (folder.path / "wandb", sync_folder()) if ids else ():
        for file in root.glob("offline-run-*/run-*.wandb"):
            if file.stem.removeprefix("run-") in ids:
                file.with_suffix(".wandb.synced").touch()


def mark_replaced(folder: RunFolder, *, entity: str | None, project: str) -> None:
    """An id that this project lacks is kept, for an upload to the project that has it."""
    import wandb
    from wandb.apis.public.runs import RunNotFoundError

    for file in folder.replaced_wandb_ids():
        api = wandb.Api()
        try:
            old: Any = api.run(f"{entity or api.default_entity}/{project}/{id_in(file)}")
        except wandb.errors.CommError as error:
            if isinstance(error.exc, RunNotFoundError):
                continue
            raise
        # Both, as a user's own panels may filter by the one or group by the other.
        old.job_type, old.config["variant"] = REPLACED, REPLACED
        old.update()
        remove(file)


def id_in(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace").strip()
