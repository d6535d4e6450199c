"""The name under which a sweep's runs are grouped."""

from collections.abc import Sequence
from pathlib import Path


def sweep_name(job_list: Path, arguments: Sequence[str]) -> str:
    """Its experiment's, which further seeds then share. Otherwise it follows from the jobs."""
    experiments = [a.partition("=")[2] for a in arguments if a.startswith("experiment=")]
    return experiments[-1] if experiments else f"sweep-{job_list.stem}"
