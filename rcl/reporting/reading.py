"""Find the runs and the planned jobs under a folder, and name what cannot be read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError, read_json
from rcl.record.folder import FAILURE_FORMAT, JOB_LIST_FORMAT, REPLACEMENT, RunFolder
from rcl.record.lineage import parent_of
from rcl.record.migrations import RESULT_FORMAT, migrate_result
from rcl.record.migrations.settings import migrate_config
from rcl.reporting import shapes
from rcl.reporting.runs import Run, fingerprint

JOB_LISTS = f"sweeps/{'[0-9a-f]' * 10}.json"
SIGNS_OF_A_RUN = ("result.json", "failure.json", "stream.json")
PARENT = "continue_from"


@dataclass
class Records:
    runs: list[Run] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # a message for each damaged file
    copies: list[str] = field(default_factory=list)  # a message for each run that was there twice

    @contextmanager
    def skipping_damage(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if str(error) not in self.skipped:
                self.skipped.append(str(error))


def read_records(folder: Path) -> Records:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the one that out= named, such as outputs.")
    records, found = Records(), []
    links = [path for path in folder.glob("*") if path.is_symlink()]  # rglob does not enter them
    paths = sorted({path for root in (folder, *links) for path in root.rglob("*.json")})
    for path in dict.fromkeys(path.parent for path in paths if path.name in SIGNS_OF_A_RUN):
        if path.name == REPLACEMENT and RunFolder(path.parent).config.exists():
            continue  # a rerun counts once it has replaced its run
        with records.skipping_damage():
            found += read_run(RunFolder(path))
    for path in paths:
        if path.match(JOB_LISTS):
            with records.skipping_damage():
                found += planned_runs(path)

    distinct: dict[str, Run] = {}
    for run in sorted(found, key=lambda run: not run.result):
        first = distinct.setdefault(fingerprint([run.settings, run.seed]), run)
        if run.typed is not None:
            first.typed = run.typed | (first.typed or frozenset())
        if first is not run and run.result:
            records.copies.append(
                f"{run.folder.path} is left out, as {first.folder.path} has its settings and seed."
            )
    records.runs = list(distinct.values())
    name_families(records.runs)
    if not records.runs:
        remedy = "Restore the above" if records.skipped else f"Train with out={folder} first"
        empty = f"{folder} holds no run to report. {remedy}."
        raise UserError("\n".join([*records.skipped, empty]))
    return records


def read_run(folder: RunFolder) -> list[Run]:
    if folder.finished:
        return [finished_run(folder)]
    if not folder.config.exists():
        return []  # another program's file, or a job that only its list describes
    return [
        unfinished_run(folder, shapes.checked(folder.read_config(), shapes.CONFIG, folder.config))
    ]


def finished_run(folder: RunFolder) -> Run:
    path = folder.result
    result = migrate_result(shapes.checked(read_json(path, RESULT_FORMAT), shapes.RESULT, path))
    headline = "f1" if "f1" in result["summary"] else "class_il"
    rows = result["matrices"].get(headline)
    if headline not in result["summary"] or not rows or not all(rows):
        raise DamagedFileError(f"Cannot read {path}: it has no {headline} scores.")
    if not result["stream"]["tasks"] or not all(t["classes"] for t in result["stream"]["tasks"]):
        raise DamagedFileError(f"Cannot read {path}: its stream lacks tasks or classes.")
    if not 0 <= (result["summary"][headline] or 0) <= 1:
        raise DamagedFileError(f"Cannot read {path}: its {headline} is not a fraction.")
    return Run(folder, result["config"], "finished", result)


def unfinished_run(folder: RunFolder, config: dict[str, object]) -> Run:
    if folder.finished:  # it would stand in for this job if it could be read
        return Run(folder, config, "damaged")
    if not folder.failure.exists():
        return Run(folder, config, "unfinished" if folder.config.exists() else "missing")
    try:
        record = read_json(folder.failure, FAILURE_FORMAT)
        error = "{error}: {message}".format(
            **shapes.checked(record, shapes.FAILURE, folder.failure)
        )
    except UserError as damage:
        error = str(damage)
    return Run(folder, config, "failed", error=error.partition("\n")[0])


def planned_runs(path: Path) -> list[Run]:
    listing, runs = shapes.checked(read_json(path, JOB_LIST_FORMAT), shapes.JOB_LIST, path), []
    for job in listing["jobs"]:
        folder = RunFolder(path.parents[1] / job["folder"])
        runs.append(unfinished_run(folder, migrate_config(job["config"])))
        if listing.get("arguments"):  # a job's overrides lack those that have no effect on it
            runs[-1].typed = keys_of(listing["arguments"]) & keys_of(job.get("overrides") or [])
    return runs


def keys_of(arguments: list[str]) -> frozenset[str]:
    """A setting that was added to a part is there with its plus sign too."""
    keys = {re.split("[=@]", argument)[0].replace("++", "+") for argument in arguments}
    return frozenset(keys | {key.lstrip("+") for key in keys})


def name_families(runs: Sequence[Run]) -> None:
    """In their settings, one name for all such parents takes the place of each one's path."""
    families: dict[tuple[str, str], dict[Run, int]] = defaultdict(dict)
    for run in runs:
        if parent := parent_of(run.config, run.folder.path):
            families[parent.name, fingerprint(run.settings | {PARENT: None})][run] = parent.seed
    for (name, _), parents_seeds in families.items():
        members = list(parents_seeds)
        if has_a_seed_twice(members):
            members = [run for run in members if run.seed == parents_seeds[run]]
        if len({run.settings[PARENT] for run in members}) > 1 and not has_a_seed_twice(members):
            for run in members:
                run.settings[PARENT] = f"each seed's own {name}"


def has_a_seed_twice(runs: Sequence[Run]) -> bool:
    return len({run.seed for run in runs}) < len(runs)
