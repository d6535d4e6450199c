"""A search by any of Hydra's sweepers, which proposes each next job from the scores so far."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import DictConfig, read_write

from rcl.base.errors import UserError
from rcl.config.arguments import rewrite
from rcl.config.catalog import Catalog
from rcl.config.checks import refuse_sharing
from rcl.config.plan import Job, plan
from rcl.config.schema import GROUPS, LISTED_GROUPS, OPEN_GROUPS

GRID_SWEEPERS = ("CheckedSweeper", "BasicSweeper")


def is_search(master: DictConfig) -> bool:
    return not master.hydra.sweeper._target_.endswith(GRID_SWEEPERS)


def plan_search(
    catalog: Catalog, master: DictConfig, typed: Sequence[str]
) -> tuple[Job, list[str]]:
    """One checked job of the search, and the arguments for its sweeper.

    The axes of the master's own file move to those arguments, so that all pass the same checks.
    """
    sweeper = master.hydra.sweeper
    lines = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    overrides = {o.key_or_group: o for o in (catalog.parse(rewrite(a)) for a in (*lines, *typed))}
    searched = {key: o for key, o in overrides.items() if o.is_sweep_override()}
    for key in searched:
        if key in (*GROUPS, *LISTED_GROUPS) and key not in OPEN_GROUPS:
            raise UserError(f"A search cannot vary {key}. Run one search for each of its options.")
    (job,) = plan(catalog, [[one_point(override) for override in overrides.values()]])
    if job.config["split"] != "val":
        raise UserError("A search would choose by the test images. Add split=val.")
    refuse_sharing(job.config, "in a search, whose launcher places the jobs")
    with read_write(master):
        if "params" in sweeper:
            sweeper.params = None
        if "direction" in sweeper:  # Optuna would look for the worst score
            sweeper.direction = "maximize"
    fixed = [line for line in job.overrides if line.lstrip("+").partition("=")[0] not in searched]
    return job, fixed + [str(override.input_line) for override in searched.values()]


def one_point(override: Override) -> str:
    if not override.is_sweep_override():
        return str(override.input_line)
    axis: Any = override.value()
    if isinstance(axis, IntervalSweep):
        return f"{override.get_key_element()}={axis.end}"
    return f"{override.get_key_element()}={next(override.sweep_string_iterator(), '')}"
