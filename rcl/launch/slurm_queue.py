"""What Slurm says of its queue, and which run each of our jobs in it trains."""

import os
import re
import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.files import make_folder, read_json, write_json

ARRAY_FORMAT = 1


class SlurmError(UserError):
    """A Slurm command is missing, or gave no answer."""


class SlurmQueue:
    """A job array's name ends in a token, and the file of that name lists its run folders."""

    def __init__(self, out: Path, clusters: str | None = None) -> None:
        self.folder, self.clusters = out / "sweeps" / "arrays", clusters

    def name_array(self, prefix: str, runs: Sequence[str]) -> str:
        token = secrets.token_hex(5)
        make_folder(self.folder)
        write_json({"folders": runs}, self.folder / f"{token}.json", ARRAY_FORMAT)
        return f"{prefix}-{token}"

    def job_ids(self) -> dict[str, str]:
        """By run folder, for the jobs that wait or run, whichever command submitted them."""
        listing = own_jobs(self.clusters, "--array", "--format=%i %j")
        # submitit makes no array of one job, so an id may have no index.
        jobs = re.findall(r"^(\d+(?:_(\d+))?) .*-(\w+)$", listing, re.MULTILINE)
        tokens = {token for _, _, token in jobs}
        runs = {
            file.stem: read_json(file, ARRAY_FORMAT)["folders"]
            for file in self.folder.glob("*.json")
            if file.stem in tokens
        }
        return {runs[token][int(index or 0)]: job for job, index, token in jobs if token in runs}


def array_id(name: str, clusters: str | None = None) -> str | None:
    """Once Slurm has accepted it, and for some minutes after it has ended."""
    listing = own_jobs(clusters, "--states=all", f"--name={name}", "--format=%F")
    # With --clusters, each cluster's name comes first.
    return next((line.strip() for line in listing.splitlines() if line.strip().isdecimal()), None)


def own_jobs(clusters: str | None, *options: str) -> str:
    """Listing every user's jobs would burden a large cluster's controller."""
    return ask("squeue", *on(clusters), f"--user={os.getuid()}", "--all", "--noheader", *options)


def on(clusters: str | None) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []


def array_limit(clusters: str | None = None) -> int:
    names = [None] if clusters in (None, "all") else str(clusters).split(",")
    settings = "".join(ask("scontrol", *on(name), "show", "config") for name in names)
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", settings)
    return max(1, min(map(int, limits)))  # 0 forbids arrays


def ask(*command: str) -> str:
    # A user's SQUEUE_PARTITION and the like would hide jobs, which would then be submitted twice.
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, env=unfiltered, capture_output=True, errors="replace")
    except FileNotFoundError:
        raise SlurmError(
            f"Slurm's {command[0]} is not on this machine's PATH. "
            "Run this on the cluster's login node, or leave hydra/launcher out."
        ) from None
    if answer.returncode:
        cause = answer.stderr.strip().rpartition("\n")[2]
        raise SlurmError(f"Slurm does not answer: {cause}.\nThe same command goes on from here.")
    return answer.stdout
