"""Send a folder's finished runs, and its report's tables, to Weights & Biases."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import wandb

from rcl.base.errors import UserError
from rcl.base.files import make_folder, read_json
from rcl.base.wording import printable_lines
from rcl.loggers.wandb_place import check_project, default_project
from rcl.loggers.wandb_run import (
    Mode,
    client_mode,
    columns,
    hide_from_sync,
    log_entry,
    log_result,
    logged_in,
    mark_replaced,
    read_log,
    refusals_explained,
    start_run,
    switched_off,
)
from rcl.record.folder import JOB_LIST_FORMAT
from rcl.record.lineage import sweep_name
from rcl.reporting import read_tables, shapes
from rcl.reporting.assembly import shareable_tables
from rcl.reporting.reading import JOB_LISTS
from rcl.reporting.runs import Run
from rcl.reporting.tables.table import Table

LONGEST_KEY = 56


def upload(folder: Path, *, project: str | None, entity: str | None, mode: Mode) -> list[str]:
    """Returns a message for each damaged file that was left out."""
    report = read_tables(folder)
    runs = [run for run in report.records.runs if run.status == "finished"]
    if not runs:
        none = f"{folder} holds no finished run to upload. Finish one first."
        raise UserError("\n".join([*report.skipped, none]))
    project = project or logged_to(runs, "project") or default_project()
    check_project(project, "--project")
    entity = entity or logged_to(runs, "entity")
    sweeps = sweeps_by_run(folder)
    with refusals_explained("The same command sends what is still missing."):
        if mode == "online" and (mode := client_mode()) == "disabled":
            raise switched_off(mode)
        place = {"project": project, "entity": entity, "mode": mode}
        if mode == "online" and not logged_in():
            raise UserError("You are not logged in to W&B. Run `wandb login`, or add --offline.")
        for number, run in enumerate(runs, start=1):
            with report.records.skipping_damage():
                group = run.config.get("logger", {}).get("group") or sweeps.get(run.folder.path)
                outcome = upload_run(run, group, place)
                hide_from_sync(run.folder)
                if mode == "online":
                    mark_replaced(run.folder, entity=entity, project=project)
                print(
                    f"[{number}/{len(runs)}] {printable_lines(run.folder.path.name)}: {outcome}",
                    flush=True,
                )
        tables = shareable_tables(folder)
        print(f"{len(tables)} tables: {upload_tables(tables, report.page.parent, place)}")
    return report.skipped


def logged_to(runs: Sequence[Run], key: str) -> str | None:
    names = sorted({run.config.get("logger", {}).get(key) for run in runs} - {None, ""})
    if len(names) > 1:
        raise UserError(f"logger.{key} differs: {', '.join(names)}. Choose one with --{key}.")
    return names[0] if names else None


def upload_run(run: Run, group: str | None, place: dict[str, Any]) -> str:
    """A run that W&B already has, in whole or in part, gets only what it lacks."""
    log, name = read_log(run.folder.latest_log), run.folder.path.name
    details: dict[str, Any] = {
        "name": name,
        "group": group,
        "config": columns(run.config, run.folder.path),
    }
    with start_run(run.folder.wandb_id, job_type="train", **place, **details) as remote:
        if remote.summary.get("weights_sha256") == run.result["weights_sha256"]:
            return "already there"
        reached = remote.summary.get("step", 0)
        for entry in log:
            if entry["step"] >= reached:
                log_entry(remote, entry)
        log_result(remote, run.result)
        return remote.url or "written offline"


def upload_tables(shared: Sequence[Table], home: Path, place: dict[str, Any]) -> str:
    make_folder(home)
    name = f"report-{home.parent.resolve().name}"
    with start_run(home / "wandb_id.txt", name=name, job_type="report", **place) as remote:
        tables = {table.name: table for table in shared}
        remote.log({table_key(n): wandb.Table([*t.header], t.rows) for n, t in tables.items()})
        remote.summary["captions"] = {
            name: " ".join([table.caption, *table.notes]) for name, table in tables.items()
        }
        return remote.url or "written offline"


def table_key(name: str) -> str:
    """The client makes a file's name of it, which on Windows must stay short."""
    if len(name) > LONGEST_KEY:
        name = f"{name[:24]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}-{name[-24:]}"
    return f"tables/{name}"


def sweeps_by_run(folder: Path) -> dict[Path, str]:
    """A run that several sweeps list belongs to the latest."""
    sweeps: dict[Path, str] = {}
    for path in sorted(folder.rglob(JOB_LISTS), key=lambda path: path.stat().st_mtime):
        with suppress(UserError):  # the report names a damaged list
            listing = shapes.checked(read_json(path, JOB_LIST_FORMAT), shapes.JOB_LIST, path)
            name = sweep_name(path, listing.get("arguments", []))
            sweeps |= {path.parents[1] / job["folder"]: name for job in listing["jobs"]}
    return sweeps
