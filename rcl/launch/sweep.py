"""A sweep: check all jobs, record them, and launch those that are missing."""

import copy
import hashlib
import math
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.types import Override, RangeSweep
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode

from rcl.base.errors import UserError, first_line
from rcl.base.files import make_folder, write_json
from rcl.base.wording import printable_lines
from rcl.config.arguments import is_for_hydra, quoted, rewrite, with_paths_listed
from rcl.config.catalog import Catalog, explained
from rcl.config.checks import refuse_sharing
from rcl.config.plan import Job, plan
from rcl.launch.job import list_jobs, skip_if_finished
from rcl.launch.job_callbacks import JobCallbacks
from rcl.launch.launched import launched_job
from rcl.launch.search import is_search, plan_search
from rcl.launch.slots import Slot, placed, plan_slots
from rcl.launch.sweep_rerun import SweepRerun
from rcl.launch.tally import Tally
from rcl.launch.workers import may_break_process, run_in_workers
from rcl.loggers.terminal import BriefTerminal
from rcl.record.finding import folder_of
from rcl.record.folder import JOB_LIST_FORMAT
from rcl.record.lineage import sweep_name

MAX_JOBS = 10_000
SECONDS_BETWEEN_TALLIES = 300


def start_sweep(catalog: Catalog, arguments: Sequence[str]) -> None:
    """Hydra's multirun, but the master config is spared the keys that only some jobs have."""
    for_master = [a for a in arguments if is_for_hydra(a) or a.startswith(("experiment=", "out="))]
    for argument in for_master:
        if argument.startswith("experiment="):
            catalog.check_option("experiment", argument.removeprefix("experiment="))
        if re.fullmatch(r"hydra/launcher=.*slurm", argument) and not find_spec("submitit"):
            raise UserError(
                f"{argument} needs the slurm extra. Run: pip install hydra-submitit-launcher"
            )
        if argument.startswith("out=") and re.search(r"(?<!\\)\$\{[\w.]+\}", argument):
            raise UserError("out holds for a whole sweep, so it cannot follow another setting.")
    master = copy.deepcopy(catalog.compose(for_master, RunMode.MULTIRUN))
    typed, searching = [a for a in arguments if not is_for_hydra(a)], None
    if any(argument.startswith("out=") and "${" in argument for argument in typed):
        with explained():  # once, as ${now:...} would give each job a folder of its own
            typed.append(f"out={quoted(master.out)}")
    if is_search(master):
        searching, typed = plan_search(catalog, master, typed)
        if searching.config["dry_run"]:
            list_jobs([searching.config])
            return
    with explained():
        callbacks = Callbacks(master)
        context = HydraContext(catalog.loader, callbacks)
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=launched_job, config=master
        )
    callbacks.on_multirun_start(config=master, config_name="config")
    with env_override(master.hydra.job.env_set), explained():
        sweeper.sweep(typed)
    if searching and searching.config["report"]:
        end_with_report(Path(searching.config["out"]))
    callbacks.on_multirun_end(config=master, config_name="config")


def sweep(
    catalog: Catalog,
    launcher: Launcher,
    axes: Sequence[str],
    typed: Sequence[str],
    batch_size: int | None,
) -> None:
    """`axes` come from an experiment's file, and `typed` from the command line."""
    arguments = [*axes, *typed]
    own, replaced = (
        {re.split(r"(\.value)?=", a.lstrip("+~"))[0] for a in part} for part in (axes, typed)
    )
    jobs = plan(catalog, expand(catalog, arguments), inherited=own - replaced)
    if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
        raise UserError(f"hydra.sweeper.max_batch_size={batch_size} must be a number from 1 up.")
    if jobs[0].config["dry_run"]:
        list_jobs([job.config for job in jobs])
        return
    job_list = job_list_of(jobs)
    jobs = [in_group(job, sweep_name(job_list, arguments)) for job in jobs]
    # Another launcher gives each job a log of its own.
    is_brief = jobs[0].config["verbose"] is None and type(launcher).__name__ == "BasicLauncher"
    jobs = [*map(made_brief, jobs)] if is_brief else jobs
    BriefTerminal.told.clear()
    rerun = SweepRerun(job_list, jobs, arguments)
    missing = [job for job in rerun.narrowed(jobs) if not is_done(job)]
    tally = Tally(len(jobs), done=len(jobs) - len(missing))
    tally.seconds_between_lines = SECONDS_BETWEEN_TALLIES * is_brief
    launch = prepare_launch(launcher, missing, batch_size, tally) if missing else None
    write_job_list(job_list, jobs, arguments)
    rerun.begin()
    tally.open()
    if launch:
        launch()
    tally.close()
    if not tally.failures:
        rerun.end()
    if jobs[0].config["report"]:
        end_with_report(Path(jobs[0].config["out"]))
    tally.raise_failures()


def prepare_launch(
    launcher: Launcher, jobs: Sequence[Job], batch_size: int | None, tally: Tally
) -> Callable[[], None]:
    """A mistake in the jobs' placement shows here, before anything is written."""
    # By name, as Hydra runs its plugins' modules a second time and so has classes of its own.
    kind, config = type(launcher).__name__, jobs[0].config
    if kind == "BasicLauncher":
        slots = plan_slots(config, len(jobs))
        if len(slots) > 1:
            configs, callbacks = [job.config for job in jobs], JobCallbacks(launcher, jobs)
            return partial(run_in_workers, configs, slots, tally, callbacks=callbacks)
        return partial(launch_in_turn, launcher, jobs, slots[0], tally)
    refuse_sharing(config, "where another launcher places the jobs")
    if kind == "SlurmLauncher":
        from rcl.launch.cluster import SlurmSweep

        return partial(SlurmSweep(launcher, Path(config["out"]), batch_size, tally).run, jobs)
    return partial(launch_batches, launcher, [job.overrides for job in jobs], batch_size, tally)


def launch_in_turn(launcher: Launcher, jobs: Sequence[Job], slot: Slot, tally: Tally) -> None:
    """In this process, until a failure may have cost it the GPU. A worker then takes the rest."""
    for number, job in enumerate(jobs):
        if slot["device"] != "cpu" and any(map(may_break_process, tally.failures)):
            rest, callbacks = jobs[number:], JobCallbacks(launcher, jobs[number:])
            run_in_workers([job.config for job in rest], [slot], tally, callbacks=callbacks)
            return
        place = [f"{key}={value or 'null'}" for key, value in placed(job.config, slot).items()]
        (outcome,) = launcher.launch([job.overrides + place], number)
        tally.count(failure_of(outcome))


def failure_of(outcome: JobReturn) -> BaseException | None:
    return None if outcome.status == JobStatus.COMPLETED else outcome._return_value


def launch_batches(
    launcher: Launcher, overrides: Sequence[list[str]], size: int | None, tally: Tally
) -> None:
    size = size or len(overrides)
    for first in range(0, len(overrides), size):
        for outcome in launcher.launch(overrides[first : first + size], first):
            tally.count(failure_of(outcome))


def end_with_report(out: Path) -> None:
    """Its troubles are told, and the exit status stays that of the jobs."""
    from rcl.reporting import write_report

    print(flush=True)
    try:
        report = write_report(out)
    except UserError as error:
        print(f"The report was not written. {error}", file=sys.stderr)
        return
    report.show()
    for message in report.skipped:
        print(printable_lines(f"Left out of the report. {message}"), file=sys.stderr)
    print(f"Report: {report.page}")


def expand(catalog: Catalog, arguments: Sequence[str]) -> list[list[str]]:
    """Each job's overrides. A later argument replaces an earlier one's axis."""
    overrides = [catalog.parse(rewrite(with_paths_listed(argument))) for argument in arguments]
    axes = {o.key_or_group.removesuffix(".value"): o for o in overrides}
    for key in ("dry_run", "report", "verbose", "device", "threads", "jobs_per_device", "gpus"):
        if key in axes and axes[key].is_sweep_override():
            several = " For several GPUs, write gpus=[0,1]." * (key in ("device", "gpus"))
            raise UserError(f"{key} holds for a whole sweep. Give it one value.{several}")
    if (count := math.prod(map(axis_length, axes.values()))) > MAX_JOBS:
        raise UserError(f"The sweep has {count:,} jobs, and the limit is {MAX_JOBS:,}. Split it.")
    try:
        (override_sets,) = BasicSweeper.split_arguments(list(axes.values()), None)
    except HydraException as error:
        raise UserError(f"{first_line(error)}. List the values, as in lr=0.01,0.1.") from error
    if not override_sets:
        raise UserError("The sweep has no job, as one of its axes is empty. Give it a value.")
    return override_sets


def axis_length(override: Override) -> int:
    """A range is measured without listing it."""
    axis = override.value()
    if isinstance(axis, RangeSweep) and axis.step and None not in (axis.start, axis.stop):
        span = (axis.stop - axis.start) / axis.step  # type: ignore[operator]
        return max(0, math.ceil(min(span, sys.maxsize)))
    return len(list(override.sweep_iterator())) if override.is_discrete_sweep() else 1


def is_done(job: Job) -> bool:
    try:
        return skip_if_finished(job.config)
    except UserError:
        return False  # a damaged record fails its own job, and not the sweep


def made_brief(job: Job) -> Job:
    config, overrides = job.config | {"verbose": False}, [*job.overrides, "verbose=false"]
    return replace(job, config=config, overrides=overrides)


def in_group(job: Job, group: str) -> Job:
    logger = job.config["logger"]
    if "group" not in logger or logger["group"]:
        return job
    config = job.config | {"logger": logger | {"group": group}}
    return replace(job, config=config, overrides=[*job.overrides, rewrite(f"logger.group={group}")])


def job_list_of(jobs: Sequence[Job]) -> Path:
    folders = [folder_of(job.config).path.name for job in jobs]
    name = hashlib.sha256(repr(folders).encode()).hexdigest()[:10]
    return Path(jobs[0].config["out"], "sweeps", f"{name}.json")


def write_job_list(path: Path, jobs: Sequence[Job], arguments: Sequence[str]) -> None:
    entries = [
        {
            "folder": folder_of(job.config).path.name,
            "overrides": job.overrides,
            "config": job.config,
        }
        for job in jobs
    ]
    make_folder(path.parent)
    write_json({"arguments": arguments, "jobs": entries}, path, JOB_LIST_FORMAT)
