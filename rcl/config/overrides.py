"""Bring Hydra's shorthands to plain `key=value`: a dictionary of settings, and `~key`."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, open_dict

from rcl.base.errors import UserError
from rcl.base.settings import FirstTask
from rcl.config.arguments import is_for_hydra, rewrite
from rcl.config.catalog import Catalog
from rcl.config.keys import NESTED, TOP_LEVEL_TYPES
from rcl.config.schema import GROUPS, LISTED_GROUPS, RunSchema

# What is left of a group that is taken out.
WITHOUT = {
    **{"logger": "none", "buffer": "auto", "loss": "auto", "head": "auto"},
    **{"schedule": "constant", "augmentation": "none", "metrics": "[]", "callbacks": "[]"},
}
DROPPABLE_FILES = ("tuned", "experiment")


def parsed(catalog: Catalog, arguments: Sequence[str]) -> dict[str, Override]:
    """By key, of which the last one wins."""
    overrides = [catalog.parse(rewrite(a)) for a in arguments if not is_for_hydra(a)]
    for override in overrides:
        if override.is_sweep_override():
            raise UserError(f"{override.input_line} lists several values. Add -m to sweep them.")
    plain = [each for override in overrides for each in spelt_out(catalog, override)]
    return {override.key_or_group: override for override in plain}


def spelt_out(catalog: Catalog, override: Override) -> Iterator[Override]:
    key, lines = override.key_or_group, []
    if override.is_delete():
        lines = in_place_of(key)
    elif key in NESTED and isinstance(override.value(), dict):
        settings = override._value.items()  # type: ignore[union-attr]
        lines = [f"{key}.{name}={Override._get_value_element_as_str(x)}" for name, x in settings]
    yield from map(catalog.parse, lines) if lines else [override]


def in_place_of(key: str) -> list[str]:
    """A top-level key goes back to rcl's own default. A part's setting is left to `remove`."""
    if key in WITHOUT:
        return [f"{key}={WITHOUT[key]}"]
    if key == "first_task":
        return [f"first_task.{own.name}=null" for own in dataclasses.fields(FirstTask)]
    if key in GROUPS and key not in DROPPABLE_FILES:
        raise UserError(f"~{key} is not possible, as every run needs one. Give {key}=OPTION.")
    if key in TOP_LEVEL_TYPES:
        return [f"{key}={json.dumps(getattr(RunSchema(), key))}"]
    return []


def is_removable(defaults: DictConfig, key: str) -> bool:
    """Then the part's own default holds. A key that rcl itself reads becomes null instead."""
    group = key.partition(".")[0]
    if group == "dataset" or key in ("buffer.size", "buffer.per_class", "backbone.input_size"):
        return False
    return group in LISTED_GROUPS or "_target_" in defaults[group]


def remove(composed: DictConfig, key: str) -> list[str]:
    """Returns the overrides with which Hydra does the same."""
    owner, _, name = key.rpartition(".")
    removed = []
    for path in (owner, f"{owner}.allowed"):
        part = OmegaConf.select(composed, path)
        if OmegaConf.is_dict(part) and name in part.keys():  # noqa: SIM118 (`in` would resolve it)
            with open_dict(part):
                del part[name]
            removed.append(f"~{path}.{name}")
    return removed
