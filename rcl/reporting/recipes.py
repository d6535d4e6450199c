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
from rcl.config.schema import CONF_FOLDER
from rcl.record.identity import LATER_KEYS
from rcl.reporting.naming import typed_key, value_text
from rcl.reporting.runs import RATIO, Run, Settings, flattened, setting_of

# The ratio is left out, as no other setting depends on it.
CHOSEN_FIRST = (
    *("dataset.name", "protocol", "strategy.name", "continue_from", "dataset.class_columns"),
    *(key for key in TEXT_KEYS if key.startswith("dataset.")),  # where a user's own data is
)
CHOSEN_NEXT = ("buffer.name", "loss.name", "backbone.name")
KEPT_UNHASHED = ("data_root", "keep_features")
PLAIN_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)


@cache
def catalog() -> Catalog:
    return Catalog.open()


@cache
def shipped_settings(*overrides: str) -> Settings | None:
    """None where the overrides name something that rcl does not ship."""
    try:
        return flattened(plan_job(catalog(), overrides).config)
    except UserError:
        return None


def recipe_of(run: Run, *overrides: str, with_buffer: bool = True) -> Settings | None:
    """What the run's data set, protocol, strategy and buffer size give when nothing else is set."""
    keys = [key for key in (*CHOSEN_FIRST, *["buffer.size"] * with_buffer) if run.settings.get(key)]
    return shipped_settings(*(override(key, typed_settings(run)[key]) for key in keys), *overrides)


def typed_settings(run: Run) -> Settings:
    """Its own parent, where the settings name those of all its seeds."""
    return run.settings | {key: run.recorded[key] for key in {"continue_from"} & {*run.settings}}


def departures(run: Run, recipe: Settings) -> list[str]:
    """A key that the run lacks was added later, with a default that keeps the old behaviour."""
    return [key for key, value in run.recorded.items() if recipe.get(key) != value]


def chosen_keys(run: Run) -> list[str]:
    """The groups whose options must be typed, beyond data set, protocol and strategy."""
    recipe = recipe_of(run) or {}
    return [k for k in CHOSEN_NEXT if k in run.settings and run.settings[k] != recipe.get(k)]


def choices_of(run: Run, keys: Sequence[str] | None = None) -> list[str]:
    return [
        override(key, run.settings[key]) for key in (chosen_keys(run) if keys is None else keys)
    ]


def own_values(run: Run) -> Settings:
    """The values that must be set once the groups are chosen."""
    recipe = recipe_of(run, *choices_of(run))
    placement = {key: run.config[key] for key in KEPT_UNHASHED if run.config.get(key)}
    values = {
        key: value
        for key, value in (run.recorded | placement).items()
        if value != (recipe or {}).get(key)
        and not (value is None and key in LATER_KEYS)
        and not key.endswith((".name", "._target_"))
    }
    return {key: values[key] for key in values if recipe or key not in idle_keys(run)}


def idle_keys(run: Run) -> list[str]:
    """The command refuses a key that has no effect, and only a recipe would hide these."""
    if all(setting_of(run.settings, key) == value for key, value in WITHOUT_STEPS.items()):
        return list(WITHOUT_STEPS)
    return ["momentum"] * (run.settings.get("optimizer") != "sgd")


def command_for(run: Run, seeds: Sequence[int], changes: Mapping[str, Any]) -> str:
    """A shell line that trains this run's settings into its folder's parent."""
    if not run.from_command:
        return "(made from Python)"
    settings = typed_settings(run)
    first = {key: settings[key] for key in (*CHOSEN_FIRST, RATIO, "buffer.size") if key in settings}
    values = first | own_values(run) | dict(changes)
    if "buffer.per_class" in values or not settings.get("buffer.size"):
        values.pop("buffer.size", None)
    words = [override(key, value) for key, value in values.items()] + choices_of(run)
    words += [f"seed={','.join(map(str, seeds))}", f"out={run.folder.path.resolve().parent}"]
    options = ["-m"] * (len(seeds) > 1)
    if not all(is_shipped(key, settings[key]) for key in settings if key.endswith(".name")):
        options += ["--config-dir", "YOUR_CONFIG_DIR"]
    return shlex.join(["python", "-m", "rcl.run", *options, *words])


def is_shipped(key: str, option: str) -> bool:
    return f"{option}.yaml" in {file.name for file in CONF_FOLDER.glob(f"{typed_key(key)}/*")}


def override(key: str, value: Any) -> str:
    return f"{typed_key(key)}={value if key in TEXT_KEYS and value else literal(value)}"


def literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, str) and not PLAIN_WORD.fullmatch(value):
        return quoted(value)
    return value_text(value)
