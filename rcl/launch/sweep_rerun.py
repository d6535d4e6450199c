"""Remember which runs a sweep with `rerun=true` replaces, so that the same command goes on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.files import read_json, remove, stamp_names, write_json
from rcl.base.wording import counted
from rcl.config.plan import Job
from rcl.record.code import code_hash
from rcl.record.finding import folder_of
from rcl.record.sources import compare_sources

SWEEP_RERUN_FORMAT = 1


class SweepRerun:
    """Its file holds the size and time of each result that was there when the sweep began."""

    def __init__(self, job_list: Path, jobs: Sequence[Job], arguments: Sequence[str]) -> None:
        self.file, self.arguments = job_list.with_suffix(".rerun"), list(arguments)
        self.is_asked = any(job.config["rerun"] for job in jobs)
        self.present = stamp_names(map(result_name, jobs), job_list.parents[1])
        self.before = self.present
        with suppress(UserError, KeyError):
            record = read_json(self.file, SWEEP_RERUN_FORMAT)
            if record["arguments"] == self.arguments:
                self.before = record["results"]

    def narrowed(self, jobs: Sequence[Job]) -> list[Job]:
        """A job that this rerun has finished already is skipped like any other."""
        done = [self._is_replaced(job) for job in jobs]
        if any(done):
            print(
                f"This rerun has already finished {counted(sum(done), 'job')}. "
                f"To train those again too, delete {self.file}"
            )
        return [
            replace(job, config=job.config | {"rerun": False}) if is_done else job
            for job, is_done in zip(jobs, done, strict=True)
        ]

    def begin(self) -> None:
        if self.is_asked:
            record = {"arguments": self.arguments, "results": self.before}
            write_json(record, self.file, SWEEP_RERUN_FORMAT)

    def end(self) -> None:
        if self.is_asked:
            remove(self.file)

    def _is_replaced(self, job: Job) -> bool:
        name, folder = result_name(job), folder_of(job.config)
        if self.present.get(name) in (None, self.before.get(name)):
            return False
        with suppress(UserError):
            same_code = folder.read_result()["environment"]["code_hash"] == code_hash(job.config)
            return same_code and compare_sources(folder, Path(job.config["data_root"])) != "unsure"
        return False


def result_name(job: Job) -> str:
    result = folder_of(job.config).result
    return f"{result.parent.name}/{result.name}"
