"""The names under which runs are grouped: by their sweep, and by the run that they continue."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rcl.base.errors import UserError
from rcl.record.folder import RunFolder
from rcl.record.identity import settings_hash

LONGEST_CHAIN = 100  # a folder may be edited so that it continues itself


class Parent(NamedTuple):
    name: str  # the same for runs that differ in their seeds alone, all the way back
    seed: int


def parent_of(config: Mapping[str, Any], folder: Path, depth: int = 0) -> Parent | None:
    """None where the run in `folder` continues none, or its parent's record is not found."""
    if not isinstance(typed := config.get("continue_from"), str) or depth > LONGEST_CHAIN:
        return None
    with suppress(UserError, OSError, ValueError, RuntimeError, KeyError, TypeError):
        if found := next((p for p in places_of(typed, folder) if RunFolder(p).finished), None):
            earlier = RunFolder(found).read_result()["config"]
            digest = family_hash(earlier, found, depth + 1)
            return Parent(f"{earlier['strategy']['name']}-{digest}", earlier["seed"])
    return None


def family_hash(config: Mapping[str, Any], folder: Path, depth: int = 0) -> str:
    """Only the seeds of one setting share it, also where each continues a parent of its own."""
    parent = parent_of(config, folder, depth)
    own = {"seed": None} | ({"continue_from": parent.name} if parent else {})
    return settings_hash({**config, **own})[:6]


def places_of(typed: str, folder: Path) -> list[Path]:
    """A relative path started in a working folder that no record names, and folders get moved."""
    path, above = Path(typed).expanduser(), folder.absolute().parents
    tails = [Path(*path.parts[-length:]) for length in (2, 1)]
    moved = [start / tail for tail in tails for start in above[:2]]
    # Only a name that ends in its hash identifies a run wherever it lies.
    is_hashed = re.fullmatch(r".*-seed\d+-[0-9a-f]{10}", path.name)
    return [*(start / path for start in above), path, *(moved if is_hashed else [])]


def sweep_name(job_list: Path, arguments: Sequence[str]) -> str:
    """Its experiment's, which further seeds then share. Otherwise it follows from the jobs."""
    experiments = [a.partition("=")[2] for a in arguments if a.startswith("experiment=")]
    return experiments[-1] if experiments else f"sweep-{job_list.stem}"
