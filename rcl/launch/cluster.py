"""Prepare a sweep's data, submit its jobs through Hydra's submitit launcher, and follow them."""

import copy
import os
import sys
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock
from submitit.core.logger import get_logger

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.errors import RclError, UserError
from rcl.base.files import make_folder
from rcl.base.wording import printable_lines
from rcl.config.plan import Job
from rcl.config.schema import Config
from rcl.launch.job import attempt_job, tell_failure
from rcl.launch.launched import slurm_job
from rcl.launch.slurm_queue import SlurmError, SlurmQueue, array_id, array_limit, on
from rcl.launch.tally import Tally
from rcl.record.finding import folder_of

LONGEST_PAUSE_SECONDS = 30  # between two looks at the queue
# Between them, these decide which files a job reads.
SOURCE_KEYS = ("dataset", "imbalance_ratio", "seed", "split", "backbone", "continue_from")
# Each default of hydra/launcher=slurm, with sbatch's other ways to ask for the same resource.
RIVALS = {
    "gpus_per_node": ("gres", "gpus", "gpus_per_task", "gpus_per_socket"),
    "mem_gb": ("mem_per_cpu", "mem_per_gpu"),
    "cpus_per_task": ("cpus_per_gpu",),
}


class SlurmSweep:
    """The run folders say how a job ended, so any later command can take over from this one."""

    def __init__(self, launcher: Any, out: Path, most_queued: int | None, tally: Tally) -> None:
        self.launcher, self.most_queued, self.tally = launcher, most_queued, tally
        typed = [
            o.partition("=")[0].rpartition(".")[2] for o in launcher.config.hydra.overrides.hydra
        ]
        launcher.params = without_rivalled_defaults(launcher.params, typed)
        self.clusters = clusters_of(launcher.params)
        self.array_limit, self.queue = array_limit(self.clusters), SlurmQueue(out, self.clusters)
        self.lock = FileLock(out / "sweeps" / ".submitting")
        self.unsent: list[Job] = []
        self.sent: dict[str, Job] = {}  # by Slurm's job id

    def run(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if folder_of(job.config).finished and not job.config["rerun"]:
                # Only its data has to be compared, which needs no place in the queue.
                self.tally.count(attempt_job(job.config | {"device": "cpu"}))
            else:
                self.unsent.append(job)
        self._adopt_queued()
        prefetch([job.config for job in self.unsent])
        while self.unsent or self.sent:
            with self.lock:  # or two commands at once would both submit a job
                self._adopt_queued()
                self._submit_what_fits()
            self._follow()

    def _adopt_queued(self) -> None:
        ids = self.queue.job_ids()
        queued = {ids[run]: job for job in self.unsent if (run := run_of(job)) in ids}
        if queued:
            print(f"Already in Slurm's queue: {len(queued)} of these jobs.")
        self.sent |= queued
        self.unsent = [job for job in self.unsent if run_of(job) not in ids]

    def _submit_what_fits(self) -> None:
        while self.unsent and (room := self._room()) > 0:
            size = min(room, self.array_limit)
            self._submit(self.unsent[:size])
            del self.unsent[:size]

    def _room(self) -> int:
        return self.most_queued - len(self.sent) if self.most_queued else len(self.unsent)

    def _submit(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            folder = folder_of(job.config)
            folder.rerun_folder.failure.unlink(missing_ok=True)
            if job.config["rerun"]:
                make_folder(folder.path)
                folder.rerun_pending.touch()
        name = self.queue.name_array(self.launcher.params["name"], [*map(run_of, jobs)])
        array = submit_array(self.launcher, name, [job.overrides for job in jobs])
        ids = [f"{array}_{index}" for index in range(len(jobs))] if len(jobs) > 1 else [array]
        self.sent |= dict(zip(ids, jobs, strict=True))
        cancel = " ".join(["scancel", *on(self.clusters), array])
        print(f"Submitted {len(jobs)} as Slurm job {array}. `{cancel}` stops it.")

    def _follow(self) -> None:
        """Until the queue is empty or, with jobs held back, half empty."""
        held = f" {len(self.unsent)} more wait for this command." if self.unsent else ""
        print(f"The submitted jobs go on after Ctrl-C or a logout.{held}")
        began, until = time.monotonic(), len(self.sent) // 2 if self.unsent else 0
        while len(self.sent) > until:
            time.sleep(min(LONGEST_PAUSE_SECONDS, 1 + (time.monotonic() - began) / 20))
            with suppress(SlurmError):  # a busy controller times out now and then
                queued = set(self.queue.job_ids().values())
                for job_id in [job_id for job_id in self.sent if job_id not in queued]:
                    self.tally.count(self._failure(self.sent.pop(job_id), job_id))

    def _failure(self, job: Job, job_id: str) -> RclError | None:
        folder = folder_of(job.config)
        if folder.finished and not (job.config["rerun"] and folder.rerun_pending.exists()):
            return None
        log = f"Its log is in {self.launcher.params['submitit_folder'].replace('%j', job_id)}."
        with suppress(UserError):
            failure = folder.rerun_folder.read_failure()
            print(printable_lines(f"{run_of(job)}: {failure['message']}\n{log}"), file=sys.stderr)
            return (UserError if failure["error"] == "UserError" else RclError)(failure["message"])
        gone = f"Slurm job {job_id} ended with no result, as when it is cancelled or out of memory."
        return tell_failure(job.config, RclError(f"{gone}\n{log}"))


def run_of(job: Job) -> str:
    return folder_of(job.config).path.name


def submit_array(stock: Any, name: str, overrides: Sequence[Sequence[str]]) -> str:
    """Returns Slurm's id for it.

    The launcher returns only when every job has, and gives up at the first that Slurm kills. So
    it is left waiting in a thread, and only its refusal to submit is heeded.
    """
    launcher = copy.copy(stock)
    launcher.params, launcher.task_function = stock.params | {"name": name}, slurm_job
    ending: Future[Exception | None] = Future()

    def launch() -> None:
        try:
            launcher.launch(overrides, 0)
            ending.set_result(None)
        except Exception as error:
            ending.set_result(error)

    get_logger().disabled = True  # it reports on that wait
    threading.Thread(target=launch, daemon=True).start()
    while True:
        has_ended = ending.done()
        if accepted := array_id(name, clusters_of(stock.params)):
            return accepted
        if has_ended:
            cause = " ".join(str(ending.result()).split())
            raise UserError(
                f"Slurm refused the jobs: {cause}\nCorrect the hydra.launcher settings, or keep "
                "fewer jobs in the queue with hydra.sweeper.max_batch_size=N."
            )
        time.sleep(0.5)


def prefetch(configs: Sequence[Config]) -> None:
    """Download and decode what the jobs need, since a cluster's nodes often have no network."""
    if not configs:
        return
    print("Fetching the jobs' data and weights.")
    from rcl.config.build import build_experiment

    distinct = {repr([config[key] for key in SOURCE_KEYS]): config for config in configs}
    built = set()
    for config in distinct.values():
        experiment = build_experiment(config | {"device": "cpu"})  # a login node has no GPU
        stream, backbone = experiment.stream, experiment.fitted_backbone
        if backbone not in built:
            backbone.build(len(stream.mean), side=stream.train.images.shape[1])
            built.add(backbone)


def without_rivalled_defaults(params: Mapping[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Slurm refuses a job that asks for one resource in two ways, so rcl's default gives way."""
    shipped = yaml.safe_load((CONF_FOLDER / "hydra/launcher/slurm.yaml").read_text("utf-8"))
    options = sbatch_options(params)
    if "gpu" not in str(options.get("gres")):  # scratch space, say
        options.pop("gres", None)
    return dict(params) | {
        key: None
        for key, rivals in RIVALS.items()
        if params[key] == shipped[key] and key not in typed and options.keys() & rivals
    }


def clusters_of(params: Mapping[str, Any]) -> str | None:
    """Where sbatch sends the jobs. None: to the cluster of this machine."""
    options = sbatch_options(params)
    # sbatch lets its environment win over the job's script.
    places = [os.environ.get(name) for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")]
    places += [options.get("clusters"), options.get("cluster")]
    return next((str(place) for place in places if place), None)


def sbatch_options(params: Mapping[str, Any]) -> dict[str, Any]:
    options = {**params, **(params.get("additional_parameters") or {})}
    return {key.replace("-", "_"): value for key, value in options.items() if value is not None}
