"""From overrides to checked jobs: each setting lands where it applies, and nowhere in vain."""

import copy
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from rcl.base.errors import UserError
from rcl.config.catalog import Catalog, as_overrides, has_own_files
from rcl.config.checks import resolve
from rcl.config.continuing import inherited_overrides
from rcl.config.keys import (
    assign,
    check_type,
    is_interpolated,
    unknown_key_complaint,
    value_at,
)
from rcl.config.overrides import DROPPABLE_FILES, is_removable, parsed, remove
from rcl.config.own_data import is_own, survey
from rcl.config.pairing import DEFAULT_LOSSES, pair, untuned_backbone
from rcl.config.schema import GROUPS, LISTED_GROUPS, Config, own_settings
from rcl.record.identity import settings_hash

DEFAULT_STRATEGY, OWN_IMAGES_STRATEGY = "rclp", "bda"


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    overrides: list[str]  # from which Hydra composes this config again
    applied: set[str]  # the keys that were asked for and have an effect
    dropped: dict[str, str]  # those that have none, each with its complaint
    has_hydra_callbacks: bool = False


def plan(
    catalog: Catalog, override_sets: Iterable[Sequence[str]], inherited: Collection[str] = ()
) -> list[Job]:
    """Check every job, and keep one of each set of jobs that would give the same result.

    `inherited` keys are an experiment's own, which may apply to no job once it is narrowed.
    """
    override_sets = list(override_sets)
    jobs = [plan_job(catalog, overrides) for overrides in override_sets]
    applied = {key for job in jobs for key in job.applied}
    # `+key` makes a new setting, unless it is one that some job has.
    plus = {a.lstrip("+").partition("=")[0] for each in override_sets for a in each if a[:1] == "+"}
    if new := {key for job in jobs for key in job.dropped if key in plus - applied}:
        jobs = [plan_job(catalog, overrides, new) for overrides in override_sets]
        applied = {key for job in jobs for key in job.applied}
    for job in jobs:
        for key, complaint in job.dropped.items():
            if key not in applied and key.removesuffix(".value") not in inherited:
                raise UserError(complaint)
    distinct: dict[str, Job] = {}
    for job in jobs:
        distinct.setdefault(settings_hash(job.config), job)
    return list(distinct.values())


def plan_job(catalog: Catalog, arguments: Sequence[str], new_keys: Collection[str] = ()) -> Job:
    by_key = parsed(catalog, arguments)
    asked = set(by_key)
    if "continue_from" in by_key and (earlier := by_key["continue_from"].value()):
        typed = {group: str(by_key[group].value()) for group in GROUPS if group in by_key}
        inherited = map(catalog.parse, inherited_overrides(str(earlier), typed))
        by_key = {override.key_or_group: override for override in inherited} | by_key
    groups, listed = chosen_options(catalog, by_key), listed_options(catalog, by_key)
    values = {key: override for key, override in by_key.items() if key not in (*groups, *listed)}

    groups = with_strategy(catalog, groups, values)
    groups, dropped = pair(catalog, groups, label_type(catalog, groups, values))
    groups |= {f"+{g}@{g}.{option}": option for g in listed for option in listed[g]}
    defaults = catalog.chosen(groups)
    composed = copy.deepcopy(defaults)
    strays = [f"{g}.{name}" for g in listed for name in defaults[g] if name not in listed[g]]
    restoring, foreign = untuned_backbone(catalog, groups, asked)
    values = parsed(catalog, restoring) | values
    strays += protocols_width(catalog, groups) + foreign
    removals = [line for key in strays for line in remove(composed, key)]
    kept: dict[str, list[str]] = {}
    for key, override in values.items():
        complaint = unknown_key_complaint(composed, key)
        if complaint and not is_new(override, new_keys, defaults):
            dropped[key] = complaint
        elif override.is_delete() and is_removable(defaults, key):
            kept[key] = remove(composed, key)
        else:
            line = f"{key}=null" if override.is_delete() else str(override.input_line).lstrip("+")
            assign(composed, defaults, catalog.parse(line))
            kept[key] = ["++" * bool(complaint) + line]
    config, idle = resolve(composed, defaults.hydra.runtime.choices)
    for key in by_key.keys() & idle.keys():
        dropped[key] = f"{key.removesuffix('.value')} has no effect: {idle[key]}. Leave it out."
    for key in kept.keys() - dropped.keys():
        if is_interpolated(values[key]):
            check_type(defaults, values[key], value_at(config, key))
    lines = [line for key in kept if key not in dropped for line in kept[key]]
    complaints = {key: complaint for key, complaint in dropped.items() if key in asked}
    if "strategy" not in by_key and groups.get("strategy") == OWN_IMAGES_STRATEGY:
        complaints = {key: with_trained_methods(complaint) for key, complaint in complaints.items()}
    overrides = as_overrides(groups) + removals + lines
    return Job(
        config, overrides, asked - dropped.keys(), complaints, bool(defaults.hydra.callbacks)
    )


def with_trained_methods(complaint: str) -> str:
    if f"strategy={OWN_IMAGES_STRATEGY}" not in complaint:
        return complaint
    return f"{complaint}\nOr choose a method that trains, such as strategy=blp_pretrained or rclp."


def with_strategy(
    catalog: Catalog, groups: dict[str, str], values: Mapping[str, Override]
) -> dict[str, str]:
    """On a user's own files, where neither the command nor a file has chosen one."""
    defaults = catalog.chosen(groups)
    reads = OmegaConf.select(defaults, "dataset.traits.reads")
    path = values["dataset.path"].value() if "dataset.path" in values else None
    is_open = (
        "strategy" not in groups and defaults.hydra.runtime.choices["strategy"] == DEFAULT_STRATEGY
    )
    if is_open and has_own_files(reads, path or defaults.dataset.get("path")):
        return groups | {"strategy": OWN_IMAGES_STRATEGY}
    return groups


def chosen_options(catalog: Catalog, by_key: Mapping[str, Override]) -> dict[str, str]:
    groups = {}
    for group in dict.fromkeys((*GROUPS, *DROPPABLE_FILES)):
        if group in by_key and by_key[group].is_delete():
            groups[group] = ""
        elif group in by_key and group in GROUPS:
            groups[group] = str(by_key[group].value())
            catalog.check_option(group, groups[group])
    return groups


def listed_options(catalog: Catalog, by_key: Mapping[str, Override]) -> dict[str, list[str]]:
    listed = {}
    for group in (group for group in LISTED_GROUPS if group in by_key):
        given = by_key[group].value()
        listed[group] = [str(option) for option in (given if isinstance(given, list) else [given])]
        for option in listed[group]:
            catalog.check_option(group, option)
    return listed


def is_new(override: Override, new_keys: Collection[str], defaults: DictConfig) -> bool:
    """Only a part with code of its own can take a further setting."""
    key = override.key_or_group
    group, _, setting = key.partition(".")
    if not override.is_add() or not OmegaConf.is_dict(defaults[group]):
        return False
    is_setting = bool(own_settings({setting.partition(".")[0]: None}))
    takes_it = key in new_keys and is_setting and "_target_" in defaults[group]
    return takes_it or group in LISTED_GROUPS


def protocols_width(catalog: Catalog, groups: dict[str, str]) -> list[str]:
    """A protocol narrows the data set's own backbone, which a user's may know nothing of."""
    backbone = catalog.chosen(groups).backbone
    if "_target_" not in backbone or "width" not in backbone:
        return []
    return ["backbone.width"] * (
        "width" not in catalog.chosen(groups | {"protocol": "paper"}).backbone
    )


def label_type(catalog: Catalog, groups: dict[str, str], values: dict[str, Override]) -> str:
    """A table's own depends on its file, and on the settings that say how to read it."""
    composed = defaults = catalog.chosen(groups)
    if "traits" in defaults.dataset and is_own(defaults.dataset):
        composed = copy.deepcopy(defaults)
        for key, override in values.items():
            if not unknown_key_complaint(defaults, key):
                assign(composed, defaults, override)
        survey(composed)
    labels = OmegaConf.select(composed, "dataset.traits.labels")
    if labels not in DEFAULT_LOSSES:
        raise UserError(
            f"dataset={defaults.hydra.runtime.choices['dataset']} does not say what labels it has. "
            "Add to its file a line such as\ntraits: {labels: single_label, classes: 10}"
        )
    return labels
