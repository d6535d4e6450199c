"""A sweep: check all jobs, record them, and launch those that are missing."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from rcl.config.arguments import is_for_hydra, rewrite
from rcl.config.catalog import Catalog, first_line
from rcl.config.checks import refuse_sharing, resolve
from rcl.config.job import attempt_job, folder_of, list_jobs, skip_if_finished
from rcl.config.plan import Job, plan
from rcl.config.slots import Slot, plan_slots
from rcl.config.workers import run_in_workers
from rcl.errors import RclError, RunBusyError, UserError
from rcl.files import make_folder, write_json

JOB_LIST_FORMAT = 1


def start_sweep(catalog: Catalog, arguments: Sequence[str]) -> None:
    """Hydra's multirun, but the master config is spared the keys that only some jobs have."""
    for_master = [a for a in arguments if is_for_hydra(a) or a.startswith(("experiment=", "out="))]
    for argument in for_master:
        if argument.startswith("experiment="):
            catalog.check_option("experiment", argument.removeprefix("experiment="))
    master = catalog.compose(for_master, RunMode.MULTIRUN)
    callbacks = Callbacks(master)
    context = HydraContext(catalog.loader, callbacks)
    sweeper = Plugins.instance().instantiate_sweeper(
        hydra_context=context, task_function=launched_job, config=master
    )
    callbacks.on_multirun_start(config=master, config_name="config")
    sweeper.sweep([argument for argument in arguments if not is_for_hydra(argument)])
    callbacks.on_multirun_end(config=master, config_name="config")


def sweep(catalog: Catalog, launcher: Launcher, axes: Sequence[str], typed: Sequence[str]) -> None:
    """`axes` come from an experiment's file, and `typed` from the command line."""
    arguments = [*axes, *typed]
    own, replaced = ({re.split(r"(\.value)?=", a)[0] for a in part} for part in (axes, typed))
    jobs = plan(catalog, expand(catalog, arguments), inherited=own - replaced)
    if jobs[0].config["dry_run"]:
        list_jobs([job.config for job in jobs])
        return
    missing = [job for job in jobs if not is_done(job)]
    slots: list[Slot] = [{}]
    # By name, as Hydra runs its plugins' modules a second time and so has classes of its own.
    if type(launcher).__name__ != "BasicLauncher":
        refuse_sharing(jobs[0].config, "where another launcher places the jobs")
    elif missing:
        slots = plan_slots(jobs[0].config, len(missing))
    write_job_list(jobs, arguments)
    print(f"Sweep of {len(jobs)} jobs: {len(jobs) - len(missing)} done, {len(missing)} to run.")
    errors = launch(launcher, missing, slots) if missing else []
    failures = [error for error in errors if not isinstance(error, RunBusyError)]
    elsewhere = len(errors) - len(failures)
    print(
        f"\nSweep ended: {len(jobs) - len(errors)} done, {len(failures)} failed"
        + (f", {elsewhere} running in another process." if elsewhere else ".")
    )
    if failures:
        kind = UserError if all(isinstance(error, UserError) for error in failures) else RclError
        raise kind(f"{len(failures)} of {len(jobs)} jobs failed. The same command retries those.")


def launch(launcher: Launcher, jobs: Sequence[Job], slots: Sequence[Slot]) -> Sequence[Exception]:
    if len(slots) > 1:
        devices = ", ".join(dict.fromkeys(slot["device"] for slot in slots))
        print(f"{len(slots)} jobs at a time, on {devices}.")
        return run_in_workers([job.config for job in jobs], slots)
    placed = [f"{key}={value or 'null'}" for key, value in slots[0].items()]
    outcomes = launcher.launch([job.overrides + placed for job in jobs], 0)
    return [o._return_value for o in outcomes if o.status != JobStatus.COMPLETED]


def expand(catalog: Catalog, arguments: Sequence[str]) -> list[list[str]]:
    """Each job's overrides. A later argument replaces an earlier one's axis."""
    overrides = [catalog.parse(rewrite(argument)) for argument in arguments]
    axes = {o.key_or_group.removesuffix(".value"): o for o in overrides}
    for key in ("dry_run", "device", "threads", "jobs_per_device", "gpus"):
        if key in axes and axes[key].is_sweep_override():
            several = " For several GPUs, write gpus=[0,1]." * (key in ("device", "gpus"))
            raise UserError(f"{key} holds for a whole sweep. Give it one value.{several}")
    try:
        (override_sets,) = BasicSweeper.split_arguments(list(axes.values()), None)
    except HydraException as error:
        raise UserError(f"{first_line(error)}. List the values, as in lr=0.01,0.1.") from error
    if not override_sets:
        raise UserError("The sweep has no job, as one of its axes is empty. Give it a value.")
    return override_sets


def is_done(job: Job) -> bool:
    try:
        return skip_if_finished(job.config)
    except UserError:
        return False  # a damaged record fails its own job, and not the sweep


def write_job_list(jobs: Sequence[Job], arguments: Sequence[str]) -> None:
    entries = [
        {
            "folder": folder_of(job.config).path.name,
            "overrides": job.overrides,
            "config": job.config,
        }
        for job in jobs
    ]
    name = hashlib.sha256(repr([entry["folder"] for entry in entries]).encode()).hexdigest()[:10]
    folder = Path(jobs[0].config["out"], "sweeps")
    make_folder(folder)
    write_json({"arguments": arguments, "jobs": entries}, folder / f"{name}.json", JOB_LIST_FORMAT)


def launched_job(composed: DictConfig) -> None:
    config, _ = resolve(composed, HydraConfig.get().runtime.choices)
    print(flush=True)
    if failure := attempt_job(config):
        raise failure
