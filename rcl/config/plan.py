"""From overrides to checked jobs: each setting lands where it applies, and nowhere in vain."""

import copy
import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any, get_args

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from rcl.base.errors import UserError, guess, suggestion
from rcl.config.arguments import is_for_hydra, rewrite
from rcl.config.catalog import Catalog, explained
from rcl.config.checks import resolve
from rcl.config.continuing import inherited_overrides
from rcl.config.own_data import is_own, survey
from rcl.config.pairing import pair
from rcl.config.schema import GROUPS, PART_GROUPS, Config, RunSchema, own_settings
from rcl.record.identity import LATER_KEYS, settings_hash

TOP_LEVEL_TYPES: dict[str, Any] = {key.name: key.type for key in dataclasses.fields(RunSchema)}
# The settings whose default does not show all that they take.
SPECIAL_TYPES: dict[str, tuple[type, ...]] = {
    "buffer.size": (float,),
    "buffer.per_class": (int, type(None)),
    "imbalance_ratio.value": (float,),
    "dataset.tasks": (int, list),
    "dataset.no_label": (str, type(None)),
    "gpus": (list, type(None)),
}
TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a word",
    list: "a list in brackets",
}


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    overrides: list[str]  # from which Hydra composes this config again
    applied: set[str]  # the keys that were asked for and have an effect
    dropped: dict[str, str]  # those that have none, each with its complaint


def plan(
    catalog: Catalog, override_sets: Iterable[Sequence[str]], inherited: Collection[str] = ()
) -> list[Job]:
    """Check every job, and keep one of each set of jobs that would give the same result.

    `inherited` keys are an experiment's own, which may apply to no job once it is narrowed.
    """
    jobs = [plan_job(catalog, overrides) for overrides in override_sets]
    applied = {key for job in jobs for key in job.applied}
    for job in jobs:
        for key, complaint in job.dropped.items():
            if key not in applied and key.removesuffix(".value") not in inherited:
                raise UserError(complaint)
    distinct: dict[str, Job] = {}
    for job in jobs:
        distinct.setdefault(settings_hash(job.config), job)
    return list(distinct.values())


def plan_job(catalog: Catalog, arguments: Sequence[str]) -> Job:
    overrides = [catalog.parse(rewrite(a)) for a in arguments if not is_for_hydra(a)]
    by_key = {override.key_or_group: override for override in overrides}
    for override in overrides:
        if override.is_sweep_override():
            raise UserError(f"{override.input_line} lists several values. Add -m to sweep them.")
    asked = set(by_key)
    if "continue_from" in by_key and (earlier := by_key["continue_from"].value()):
        strategy = str(by_key["strategy"].value()) if "strategy" in by_key else None
        inherited = map(catalog.parse, inherited_overrides(str(earlier), strategy))
        by_key = {override.key_or_group: override for override in inherited} | by_key
    groups = {key: str(by_key[key].value()) for key in GROUPS if key in by_key}
    for group, option in groups.items():
        catalog.check_option(group, option)
    values = {key: override for key, override in by_key.items() if key not in groups}

    groups, dropped = pair(catalog, groups, label_type(catalog, groups, values))
    choices = [f"{group}={option}" for group, option in groups.items()]
    defaults = catalog.compose(choices)
    composed = copy.deepcopy(defaults)
    for key, override in values.items():
        if complaint := unknown_key_complaint(defaults, key):
            dropped[key] = complaint
        else:
            assign(composed, defaults, override)
    config, idle = resolve(composed, defaults.hydra.runtime.choices)
    for key in by_key.keys() & idle.keys():
        dropped[key] = f"{key.removesuffix('.value')} has no effect: {idle[key]}. Leave it out."
    kept = [str(override.input_line) for key, override in values.items() if key not in dropped]
    complaints = {key: complaint for key, complaint in dropped.items() if key in asked}
    return Job(config, choices + kept, asked - dropped.keys(), complaints)


def label_type(catalog: Catalog, groups: dict[str, str], values: dict[str, Override]) -> str:
    """A table's own depends on its file, and on the settings that say how to read it."""
    composed = defaults = catalog.compose([f"{group}={option}" for group, option in groups.items()])
    if is_own(defaults.dataset):
        composed = copy.deepcopy(defaults)
        for key, override in values.items():
            if not unknown_key_complaint(defaults, key):
                assign(composed, defaults, override)
        survey(composed)
    return composed.dataset.traits.labels


def unknown_key_complaint(defaults: DictConfig, key: str) -> str | None:
    """A group's key may belong to another job's option. Any other unknown key fails at once."""
    group, _, setting = key.partition(".")
    if group not in PART_GROUPS:
        if key not in TOP_LEVEL_TYPES:
            known = {*TOP_LEVEL_TYPES, *GROUPS}
            known |= {f"{g}.{name}" for g in PART_GROUPS for name in own_settings(defaults[g])}
            raise UserError(f"{key} is not a setting. {key_suggestion(key, known)}")
        return None
    settings = own_settings(defaults[group])
    if setting in settings:
        return None
    owner = f"{group}={defaults.hydra.runtime.choices[group]}"
    remedy = suggestion(setting, settings) if settings else "It has none, so leave that out."
    return f"{key} is not a setting of {owner}. {remedy}"


def key_suggestion(key: str, known: set[str]) -> str:
    nested = sorted(name for name in known if name.endswith(f".{key}"))
    return f"{guess(nested[0] if nested else key, known)}--help lists the settings."


def assign(composed: DictConfig, defaults: DictConfig, override: Override) -> None:
    key, value = override.key_or_group, override.value()
    types = () if value is None and key in LATER_KEYS else accepted_types(defaults, key)
    if types and type(value) not in types and not (type(value) is int and float in types):
        wanted = TYPE_NAMES.get(types[0], f"a {types[0].__name__}")
        raise UserError(f"{override.input_line} has the wrong type. Give {wanted}.")
    with explained():
        OmegaConf.update(composed, key, value)


def accepted_types(defaults: DictConfig, key: str) -> tuple[type, ...]:
    """The schema types the top-level keys, and a group's setting has its default's type."""
    if key in SPECIAL_TYPES:
        return SPECIAL_TYPES[key]
    if key in TOP_LEVEL_TYPES:
        return get_args(TOP_LEVEL_TYPES[key]) or (TOP_LEVEL_TYPES[key],)
    with explained():
        default = OmegaConf.select(defaults, key)
    if OmegaConf.is_config(default):
        default = OmegaConf.to_container(default)
    return () if default is None else (type(default),)
