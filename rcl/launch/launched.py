"""What a Hydra launcher calls for each job, in this process or on another machine."""

import os
import sys
from contextlib import suppress

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rcl.base.cores import usable_cores
from rcl.base.errors import Interrupted
from rcl.config.checks import resolve
from rcl.config.schema import Config
from rcl.launch.job import attempt_job, validation_score
from rcl.record.finding import folder_of


def launched_job(composed: DictConfig) -> float | None:
    return carry_out(checked(composed))


def slurm_job(composed: DictConfig) -> float | None:
    config = checked(composed)
    granted = int(os.environ["SLURM_CPUS_ON_NODE"])
    config["threads"] = config["threads"] or min(granted, usable_cores())
    while True:
        # A job may be requeued just after its rerun has finished.
        config["rerun"] &= folder_of(config).rerun_pending.exists()
        # Slurm's SIGTERM is a warning: the run saves, and then lives on until it is killed or gets
        # the signal on which submitit requeues it.
        with suppress(Interrupted):
            return carry_out(config)


def checked(composed: DictConfig) -> Config:
    runtime = HydraConfig.get().runtime
    for source in runtime.config_sources:
        if source.provider == "user" and source.path not in sys.path:
            sys.path.append(source.path)
    return resolve(composed, runtime.choices)[0]


def carry_out(config: Config) -> float | None:
    if config.get("verbose") is not False:
        print(flush=True)
    if failure := attempt_job(config):
        raise failure
    return validation_score(config)
