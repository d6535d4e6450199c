"""One run, outside a sweep."""

import copy
from collections.abc import Sequence

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobStatus
from hydra.core.utils import run_job as run_as_hydra_job
from hydra.types import HydraContext
from omegaconf import read_write

from rcl.config.arguments import literal_text
from rcl.config.catalog import Catalog, explained
from rcl.config.checks import refuse_sharing
from rcl.config.plan import Job
from rcl.launch.job import list_jobs, run_job, validation_score
from rcl.record.finding import folder_of


def is_for_callbacks(argument: str) -> bool:
    return argument.lstrip("+~").startswith(("hydra.callbacks", "hydra/callbacks"))


def start_run(catalog: Catalog, job: Job, for_hydra: Sequence[str]) -> None:
    if job.config["dry_run"]:
        list_jobs([job.config])
        return
    refuse_sharing(job.config, "on a single run, which device and threads place")
    if for_hydra or job.has_hydra_callbacks:
        run_with_callbacks(catalog, job, for_hydra)
    else:
        run_job(job.config)


def run_with_callbacks(catalog: Catalog, job: Job, for_hydra: Sequence[str]) -> None:
    def task(_: object) -> float | None:
        run_job(job.config)
        return validation_score(job.config)

    composed = copy.deepcopy(catalog.compose([*job.overrides, *for_hydra]))
    with read_write(composed):
        composed.hydra.run.dir = literal_text(str(folder_of(job.config).path))
    with explained():
        callbacks = Callbacks(composed)
    callbacks.on_run_start(config=composed, config_name="config")
    context = HydraContext(catalog.loader, callbacks)
    outcome = run_as_hydra_job(task, composed, "hydra.run.dir", None, context, False)
    callbacks.on_run_end(config=composed, config_name="config", job_return=outcome)
    if outcome.status != JobStatus.COMPLETED:
        raise outcome._return_value
