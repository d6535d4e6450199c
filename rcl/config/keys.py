"""Which keys a composed config has, and what may be assigned to each."""

import dataclasses
from collections.abc import Mapping
from typing import Any, get_args

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from rcl.base.errors import UserError, guess, suggestion
from rcl.config.catalog import explained
from rcl.config.schema import (
    GROUPS,
    LISTED_GROUPS,
    OPEN_GROUPS,
    PART_GROUPS,
    RunSchema,
    own_settings,
)

NESTED = (*PART_GROUPS, *OPEN_GROUPS, *LISTED_GROUPS, "first_task")
TOP_LEVEL_TYPES: dict[str, Any] = {key.name: key.type for key in dataclasses.fields(RunSchema)}
# The settings whose default does not show all that they take.
SPECIAL_TYPES: dict[str, tuple[type, ...]] = {
    "buffer.size": (float,),
    "buffer.per_class": (int, type(None)),
    "imbalance_ratio.value": (float,),
    "dataset.tasks": (int, list, str),
    "threshold": (float, type(None)),
    "dataset.no_label": (str, type(None)),
    "backbone.input_size": (int, type(None)),
    "milestones": (list,),
    "first_task.epochs": (int, type(None)),
    "first_task.lr": (float, type(None)),
    "first_task.milestones": (list, type(None)),
    "gpus": (list, type(None)),
}
TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a word",
    list: "a list in brackets",
}


def settings_of(defaults: DictConfig, group: str) -> dict[str, Any]:
    """Unresolved. A built-in schedule or augmentation has none."""
    with explained():
        part = defaults[group]
    if not OmegaConf.is_dict(part):
        return {}
    settings: Any = OmegaConf.to_container(part)
    return own_settings(settings)


def unknown_key_complaint(defaults: DictConfig, key: str) -> str | None:
    """A group's key may belong to another job's option. Any other unknown key fails at once."""
    group, *path = key.split(".")
    if group not in NESTED or not path:
        if key not in TOP_LEVEL_TYPES or key in NESTED:
            known = {*TOP_LEVEL_TYPES, *GROUPS} - {"first_task"}
            known |= {f"{g}.{name}" for g in NESTED for name in settings_of(defaults, g)}
            raise UserError(f"{key} is not a setting. {key_suggestion(key, known)}")
        return None
    settings: Any = settings_of(defaults, group)
    for name in path:
        if isinstance(settings, list):
            settings = {str(index): item for index, item in enumerate(settings)}
        names = [str(known) for known in settings] if isinstance(settings, Mapping) else []
        if name not in names:
            remedy = suggestion(name, names) if names else "It has none, so leave that out."
            return f"{key} is not a setting of {owner_of(defaults, group)}. {remedy}"
        settings = list(settings.values())[names.index(name)]
    return None


def owner_of(defaults: DictConfig, group: str) -> str:
    option = defaults.hydra.runtime.choices.get(group)
    if group in OPEN_GROUPS and isinstance(defaults[group], str):
        option = defaults[group]
    return f"{group}={option}" if option else group


def key_suggestion(key: str, known: set[str]) -> str:
    nested = sorted(name for name in known if name.endswith(f".{key}"))
    return f"{guess(nested[0] if nested else key, known)}--help lists the settings."


def is_interpolated(override: Override) -> bool:
    return "${" in str(override.value())


def assign(composed: DictConfig, defaults: DictConfig, override: Override) -> None:
    """An interpolation's type is checked once it has been resolved."""
    if not is_interpolated(override):
        check_type(defaults, override, override.value())
    with explained():
        OmegaConf.update(composed, override.key_or_group, override.value(), force_add=True)


def check_type(defaults: DictConfig, override: Override, value: Any) -> None:
    key = override.key_or_group
    types = accepted_types(defaults, key)
    if types and type(value) not in types and not (type(value) is int and float in types):
        wanted = TYPE_NAMES.get(types[0], f"a {types[0].__name__}")
        raise UserError(f"{override.input_line} has the wrong type. Give {wanted}.")


def accepted_types(defaults: DictConfig, key: str) -> tuple[type, ...]:
    """The schema types the top-level keys, and a group's setting has its default's type."""
    if key in SPECIAL_TYPES:
        return SPECIAL_TYPES[key]
    if key in TOP_LEVEL_TYPES:
        return get_args(TOP_LEVEL_TYPES[key]) or (TOP_LEVEL_TYPES[key],)
    with explained():
        default = OmegaConf.select(defaults, key)
        group, _, name = key.partition(".")
        rule = OmegaConf.select(defaults, f"{group}.allowed.{name}")
    if OmegaConf.is_config(default):
        default = OmegaConf.to_container(default)
    if default is None:
        return ()
    takes_null = OmegaConf.is_dict(rule) and rule.get("or_null")
    return (type(default), type(None)) if takes_null else (type(default),)


def value_at(config: Any, key: str) -> Any:
    for name in key.split("."):
        config = config[int(name)] if isinstance(config, list) else config.get(name)
    return config
