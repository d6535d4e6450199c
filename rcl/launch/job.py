"""Carry out one checked config."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from rcl.base.errors import RclError, RunBusyError, UserError, system_refusal
from rcl.base.files import make_folder
from rcl.base.heap import keep_freed_memory, release_freed_memory
from rcl.base.wording import counted, printable_lines
from rcl.config.schema import Config, own_settings, parts_in
from rcl.loggers.terminal import BriefTerminal, Terminal
from rcl.loggers.wandb_view import WandbView
from rcl.record.finding import folder_of
from rcl.record.sources import compare_sources, remember_sources, stamp
from rcl.record.watcher import Watcher

HEADLINES = ("f1", "class_il", "task_il")  # the first that a run has


def terminal_for(config: Config) -> Terminal:
    return BriefTerminal() if config.get("verbose") is False else Terminal()


def list_jobs(configs: Sequence[Config]) -> None:
    for config in configs:
        if config["dataset"].get("path"):
            rehearse(config)
    print(f"Dry run: {counted(len(configs), 'job')} checked, nothing trained.")
    for folder in map(folder_of, configs):
        print(f"{folder.status:9}{folder.path}")


def rehearse(config: Config) -> None:
    """Only its images, and the run that it continues, show whether a job on own files can start."""
    folder = folder_of(config)
    is_done = folder.finished and not config["rerun"]
    if not is_done or compare_sources(folder, Path(config["data_root"])) == "unsure":
        from rcl.config.build import build_experiment

        experiment = build_experiment(config)
        if not config["rerun"]:
            folder.check_same_run(config, experiment.inputs)
        if experiment.earlier:
            experiment.learner()


def skip_if_finished(config: Config) -> bool:
    """Skip without importing torch, unless the data's files have been touched since."""
    folder = folder_of(config)
    if config["rerun"] or not folder.finished:
        return False
    sources = compare_sources(folder, Path(config["data_root"]))
    if sources == "unsure":
        return False
    terminal = terminal_for(config)
    terminal.skipped(folder)
    if sources == "gone":
        terminal.tell("Its data files are not under data_root, so they were not compared.")
    note_missing_features(config, terminal)
    for view in views_of(config, terminal):
        with closing(view):
            view.skipped(folder)
    return True


def views_of(config: Config, terminal: Terminal) -> list[Watcher]:
    if config["logger"]["name"] == "none" or parts_in(config["logger"]):  # Lightning's
        return []
    return [WandbView(**own_settings(config["logger"]), tell=terminal.tell)]


def note_missing_features(config: Config, terminal: Terminal) -> None:
    if config["keep_features"] and not any(folder_of(config).path.glob("features_task*.npz")):
        terminal.tell("It was trained without keep_features. rerun=true trains it with them.")


def run_job(config: Config) -> None:
    if skip_if_finished(config):
        return
    from rcl.config.build import build_experiment, build_loggers
    from rcl.training.weight_files import weight_files

    experiment, folder, terminal = build_experiment(config), folder_of(config), terminal_for(config)
    sources = [*experiment.stream.provenance.sources, *weight_files(experiment.backbone)]
    stamps = stamp(sources, Path(config["data_root"]))
    experiment.loggers = build_loggers(config, folder.path)
    watchers = [terminal, *views_of(config, terminal)]
    keep_freed_memory()
    experiment.run(folder.path, rerun=config["rerun"], watchers=watchers)
    remember_sources(folder, stamps)
    note_missing_features(config, terminal)


def validation_score(config: Config) -> float | None:
    """A finished job's headline score. None on the test images, by which nothing may be chosen."""
    if config["split"] != "val":
        return None
    summary = folder_of(config).read_result()["summary"]
    return next((summary[name] for name in HEADLINES if summary.get(name) is not None), None)


def attempt_job(config: Config) -> RclError | None:
    """Tell a failure at once, and return an error that keeps none of the job's memory alive."""
    failure = None
    try:
        run_job(config)
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            error = system_refusal(error)
        if not isinstance(error, RclError):
            traceback.print_exc()
        failure = tell_failure(config, error)
    release_freed_memory()
    return failure


def tell_failure(config: Config, error: Exception) -> RclError:
    """Also in the run's folder, for the report, even if the job never got as far as training."""
    folder = folder_of(config)
    if isinstance(error, RclError):
        failure = type(error)(str(error))
    else:
        failure = RclError(f"{type(error).__name__}: {error}")
    try:
        with folder.locked():
            if (config["rerun"] or not folder.finished) and not isinstance(error, RunBusyError):
                make_folder(folder.rerun_folder.path)
                folder.rerun_folder.write_failure(error)
    except RunBusyError as busy:
        failure = RunBusyError(str(busy))
    except UserError:
        pass  # a folder that cannot be written must not hide the first error
    print(printable_lines(f"{folder.path.name}: {failure}"), file=sys.stderr, flush=True)
    return failure
