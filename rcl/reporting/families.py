"""Let the seeds that each continue a parent of their own share a cell."""

from collections import defaultdict
from collections.abc import Sequence

from rcl.record.lineage import parent_of
from rcl.reporting.runs import Run, fingerprint

PARENT = "continue_from"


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
