"""What a W&B run holds, whether it is logged during training or uploaded afterwards."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rcl.base.errors import RclError, UserError, first_line
from rcl.base.files import write_whole
from rcl.record.folder import LogEntry
from rcl.record.identity import settings_hash

if TYPE_CHECKING:
    from wandb import Run

Mode = Literal["online", "offline", "disabled"]
# Left to itself, wandb waits for a lost connection for ever at a run's end.
START_SECONDS, FINISH_SECONDS = 30, 60
DEFAULT_PROJECT = "rcl"


def logged_in() -> bool:
    """Left to itself, wandb would wait for a key at a prompt with no time-out."""
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return bool(wandb.login(prompt=False, verify=False))


def start_run(id_file: Path, mode: Mode, **details: Any) -> "Run":
    """The same file gives the same run again. The client's own files go beside it."""
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    if not id_file.exists():
        write_whole(id_file, secrets.token_hex(8).encode())
    run = wandb.init(
        id=id_file.read_text().strip(),
        resume="allow" if mode == "online" else None,
        mode=mode,
        dir=id_file.parent,
        settings=wandb.Settings(
            console="off",
            init_timeout=START_SECONDS,
            finish_timeout=FINISH_SECONDS,
            finish_timeout_raises=True,
        ),
        **details,
    )
    # An offline resume restarts wandb's own step, so the curves follow ours.
    run.define_metric("*", step_metric="step")
    return run


def columns(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config, and a `variant` that only the seeds of one setting share."""
    ratio, size = config.get("imbalance_ratio", {}).get("value"), config["buffer"].get("size")
    words = [config["strategy"]["name"], size and f"buffer{size}", config["dataset"]["name"]]
    words += [ratio and f"ratio{ratio:g}", settings_hash({**config, "seed": None})[:6]]
    return {**config, "variant": "-".join(filter(None, words))}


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
