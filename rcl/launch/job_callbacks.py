"""Hydra's job callbacks for the jobs of rcl's own workers. They run in the sweep's process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from rcl.config.arguments import literal_text
from rcl.config.plan import Job
from rcl.launch.job import validation_score
from rcl.launch.launched import launched_job
from rcl.record.finding import folder_of


class JobCallbacks:
    def __init__(self, launcher: Any, jobs: Sequence[Job]) -> None:
        self.master, self.context, self.jobs = launcher.config, launcher.hydra_context, jobs
        self.running: dict[int, DictConfig] = {}

    def started(self, index: int) -> None:
        if not self.context.callbacks.callbacks:
            return
        job = self.jobs[index]
        composed = self.context.config_loader.load_sweep_config(self.master, list(job.overrides))
        with read_write(composed), open_dict(composed):
            composed.hydra.job.id = composed.hydra.job.num = index
            folder = folder_of(job.config).path.absolute()
            composed.hydra.runtime.output_dir = literal_text(str(folder))
        self.running[index] = composed
        self.context.callbacks.on_job_start(config=composed, task_function=launched_job)

    def ended(self, index: int, failure: BaseException | None) -> None:
        if (composed := self.running.pop(index, None)) is None:
            return
        job = self.jobs[index]
        outcome = JobReturn(
            overrides=job.overrides,
            cfg=OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"]),
            hydra_cfg=OmegaConf.masked_copy(composed, "hydra"),
            working_dir=str(Path.cwd()),
            task_name="rcl",
            status=JobStatus.FAILED if failure else JobStatus.COMPLETED,
        )
        outcome.return_value = failure or validation_score(job.config)
        self.context.callbacks.on_job_end(config=composed, job_return=outcome)
