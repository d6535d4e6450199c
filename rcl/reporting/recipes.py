"""How a run departs from the configs that rcl ships, and the command that makes it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from rcl.base.errors import UserError
from rcl.config.arguments import TEXT_KEYS, quoted
from rcl.config.catalog import Catalog
from rcl.config.checks import WITHOUT_STEPS
from rcl.config.plan import plan_job
from rcl.config.schema import LISTED_GROUPS, OPEN_GROUPS
from rcl.reporting.naming import typed_key, value_text
from rcl.reporting.runs import (
    RATIO,
    SWITCHED_OFF,
    Run,
    Settings,
    as_typed,
    setting_of,
)
from rcl.reporting.shipped_files import shipped_paths

# The ratio is left out, as no other setting depends on it.
CHOSEN_FIRST = (
    *("dataset.name", "protocol", "strategy.name", "continue_from", "dataset.class_columns"),
    *(key for key in TEXT_KEYS if key.startswith("dataset.")),  # where a user's own data is
)
CHOSEN_NEXT = ("buffer.name", "loss.name", "backbone.name", "head.name")
KEPT_UNHASHED = ("data_root", "keep_features")
PLAIN_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)


@cache
def catalog() -> Catalog:
    return Catalog.open()


@cache
def shipped_settings(*overrides: str) -> Settings | None:
    """None where the overrides name something that rcl does not ship."""
    try:
        return as_typed(plan_job(catalog(), overrides).config)
    except UserError:
        return None


def recipe_of(run: Run, *overrides: str, with_buffer: bool = True) -> Settings | None:
    """What the run's data set, protocol, strategy and buffer size give when nothing else is set."""
    keys = [key for key in (*CHOSEN_FIRST, *["buffer.size"] * with_buffer) if run.settings.get(key)]
    return shipped_settings(*(override(key, typed_settings(run)[key]) for key in keys), *overrides)


def typed_settings(run: Run) -> Settings:
    """Its own parent, where the settings name those of all its seeds."""
    return run.settings | {key: run.recorded[key] for key in {"continue_from"} & {*run.settings}}


def chosen_keys(run: Run) -> list[str]:
    """The groups whose options must be typed, beyond data set, protocol and strategy."""
    recipe = recipe_of(run) or SWITCHED_OFF
    parts = [k for k in (*OPEN_GROUPS, *LISTED_GROUPS) if isinstance(run.config.get(k), dict)]
    keys = [key for key in (*CHOSEN_NEXT, *parts) if key in run.recorded]
    return [key for key in keys if run.recorded[key] != recipe.get(key)]


def choices_of(run: Run, keys: Sequence[str] | None = None) -> list[str]:
    keys = chosen_keys(run) if keys is None else keys
    return [override(key, options_of(run, key)) for key in keys]


def options_of(run: Run, key: str) -> Any:
    """Several metrics or callbacks may come from one file."""
    if key not in LISTED_GROUPS:
        return run.recorded[key]
    files = (within_file(run, f"{key}.{name}").split(".")[1] for name in run.recorded[key])
    return list(dict.fromkeys(files))


def within_file(run: Run, key: str) -> str:
    part = ".".join(key.split(".")[:2])
    return run.config.get("part_keys", {}).get(part, part) + key.removeprefix(part)


def own_values(run: Run) -> Settings:
    """The values that must be set once the groups are chosen."""
    recipe, chosen = recipe_of(run, *choices_of(run)), chosen_keys(run)
    placement = {key: run.config[key] for key in KEPT_UNHASHED if run.config.get(key)}
    values = {
        key: value
        for key, value in (run.recorded | placement).items()
        if value != (recipe or {}).get(key)
        and not key.endswith((".name", "._target_"))
        and key not in chosen
    }
    idle = [] if recipe else idle_keys(run)
    return {key: value for key, value in values.items() if key not in idle}


def idle_keys(run: Run) -> list[str]:
    """The command refuses a key that has no effect, and only a recipe would hide these."""
    if all(setting_of(run.settings, key) == value for key, value in WITHOUT_STEPS.items()):
        idle = list(WITHOUT_STEPS)
    else:
        idle = ["momentum"] * (run.settings.get("optimizer") != "sgd")
    unused = [key for key in SWITCHED_OFF if key not in run.settings]
    return idle + [key for key in unused if key not in (run.typed or ())]


def command_for(run: Run, seeds: Sequence[int], changes: Mapping[str, Any]) -> str:
    """A shell line that trains this run's settings into its folder's parent."""
    if not run.from_command:
        return "(made from Python)"
    settings = typed_settings(run)
    first = {key: settings[key] for key in (*CHOSEN_FIRST, RATIO, "buffer.size") if key in settings}
    values = first | own_values(run) | dict(changes)
    if "buffer.per_class" in values or not settings.get("buffer.size"):
        values.pop("buffer.size", None)
    words = [
        "+" * was_added(run, key) + override(within_file(run, key), value)
        for key, value in values.items()
    ]
    words += choices_of(run)
    words += [f"seed={','.join(map(str, seeds))}", f"out={run.folder.path.resolve().parent}"]
    options = ["-m"] * (len(seeds) > 1)
    chosen = ("dataset.name", "protocol", "strategy.name", *chosen_keys(run))
    if not all(is_shipped(key, options_of(run, key)) for key in chosen):
        options += ["--config-dir", "YOUR_CONFIG_DIR"]
    return shlex.join(["python", "-m", "rcl.run", *options, *words])


def was_added(run: Run, key: str) -> bool:
    """A setting that its part's file does not list."""
    if f"+{key}" in (run.typed or ()):
        return True
    recipe = recipe_of(run, *choices_of(run))
    return recipe is not None and "." in key and key not in recipe


def is_shipped(key: str, option: str | list[str]) -> bool:
    names = option if isinstance(option, list) else [option]
    return all(f"{typed_key(key)}/{name}" in shipped_paths() for name in names)


def override(key: str, value: Any) -> str:
    return f"{typed_key(key)}={value if key in TEXT_KEYS and value else literal(value)}"


def literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, str) and not PLAIN_WORD.fullmatch(value):
        return quoted(value)
    return value_text(value)
