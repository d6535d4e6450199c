"""Spend some minutes on the paper-protocol runs that results/ lacks, the most telling first."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import yaml

from benchmarks.keep_runs import keep
from rcl.base.command_line import exit_status
from rcl.base.rules import check_range
from rcl.config.catalog import Catalog
from rcl.config.plan import plan
from rcl.config.schema import Config
from rcl.launch.slots import plan_slots
from rcl.launch.sweep import expand
from rcl.launch.tally import Tally
from rcl.launch.workers import run_in_workers
from rcl.record.finding import folder_in, folder_of
from rcl.record.identity import run_name

SUMMARIES = Path(__file__).parents[1] / "results"
WANTED = SUMMARIES / "wanted.yaml"


def missing_runs(
    wanted: Path, summaries: Path, overrides: Sequence[str]
) -> list[tuple[Config, Path]]:
    """Each run's config and its study's folder, in the order of the file."""
    catalog, missing = Catalog.open(), {}
    for entry in yaml.safe_load(wanted.read_bytes()):
        study = summaries / entry["study"]
        for job in plan(catalog, expand(catalog, [*entry["sweep"].split(), *overrides])):
            if not folder_in(study, job.config).finished:
                missing[run_name(job.config)] = job.config, study
    return list(missing.values())


def fill_tables(
    minutes: float, overrides: Sequence[str], wanted: Path = WANTED, summaries: Path = SUMMARIES
) -> None:
    check_range("--minutes", minutes, above=0)
    end = time.monotonic() + 60 * minutes
    runs = missing_runs(wanted, summaries, overrides)
    configs = [config for config, _ in runs if not folder_of(config).finished]
    if configs and configs[0]["dry_run"]:
        print(*map(run_name, configs), sep="\n")
        return
    tally = Tally(len(runs), done=len(runs) - len(configs))
    tally.open()
    try:
        if configs:
            run_in_workers(configs, plan_slots(configs[0], len(configs)), tally, until=end)
    finally:
        finished = [(config, study) for config, study in runs if folder_of(config).finished]
        for config, study in finished:
            keep(folder_of(config).path, study)
        print(f"Kept {len(finished)} of {len(runs)} missing runs in {summaries}.")
    if len(finished) < len(runs):
        print("The same command goes on from here.")
    tally.raise_failures()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for every run")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--wanted", type=Path, default=WANTED, help="the list of sweeps")
    options = parser.parse_intermixed_args()
    defaults = ["device=cuda", "jobs_per_device=3", "out=outputs/tables"]
    fill_tables(options.minutes, [*defaults, *options.overrides], options.wanted)


if __name__ == "__main__":
    sys.exit(exit_status(main, "Stopped. The same command goes on from here."))
