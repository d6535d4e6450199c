"""The best settings as a folder for --config-dir."""

from collections.abc import Sequence
from typing import Any

import yaml

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.wording import printable_lines
from rcl.reporting.pooling import grouped
from rcl.reporting.recipes import choices_of, literal, recipe_of
from rcl.reporting.runs import Settings
from rcl.reporting.shipped_files import shipped
from rcl.reporting.tuning import Choice
from rcl.reporting.winning_settings import (
    given_keys,
    is_tunable,
    must_be_typed,
    words_to_type,
)

HEADING = "# @package _global_\n# Chosen on split=val by python -m rcl.report.\n"


def parents() -> dict[str, str]:
    """The strategies that read another's tuned file, as an ablation does."""
    files = {f.stem: shipped(f"strategy/{f.stem}") for f in CONF_FOLDER.glob("strategy/*.yaml")}
    return {
        name: parent
        for name, settings in sorted(files.items())
        if (parent := settings.get("strategy.traits.tuned_as") or settings.get("traits.tuned_as"))
    }


def tuned_files(choices: Sequence[Choice], dataset: str) -> dict[str, str]:
    """A file here hides the shipped one of its name, so it starts from that one's settings."""
    winners = grouped((c for c in choices if c.fits_a_file), lambda c: c.row.strategy)
    parent_of = parents()

    def values_of(name: str) -> Settings:
        inherited = shipped(f"tuned/{name}/{dataset}")
        if name in parent_of:
            # Tuned values win over a strategy's file, and would undo what makes it an ablation.
            own = shipped(f"strategy/{name}")
            inherited = values_of(parent_of[name])
            inherited = {
                k: v for k, v in inherited.items() if not {k, k.partition(".")[2]} & {*own}
            }
        # An ablation's own search outranks its parent's. A shipped value stays as it is written.
        also = list(inherited) if name in parent_of else []
        return inherited | chosen_values(winners.get(name, []), also)

    ablations = [name for name, parent in parent_of.items() if parent in winners]
    return {
        f"tuned/{name}/{dataset}.yaml": heading(winners.get(name, [])) + as_yaml(values_of(name))
        for name in [*winners, *ablations]
    }


def heading(by_size: Sequence[Choice]) -> str:
    """A tuned file sets values, and cannot choose a group's option."""
    options = dict.fromkeys(words_to_type(choice) for choice in by_size)
    lines = [f"They won with {typed}, so type that too." for typed in options if typed]
    if not all(recipe_of(choice.run, *choices_of(choice.run)) for choice in by_size):
        lines.append("It holds what was searched, and what a sweep's command set.")
    return HEADING + "".join(
        f"# {printable_lines(' '.join(line.splitlines()))}\n" for line in lines
    )


def chosen_values(by_size: Sequence[Choice], also: Sequence[str]) -> Settings:
    """The winners' values for what was searched or typed, and for the keys in `also`."""
    keys = [key for choice in by_size for key in (*given_keys(choice), *filter(is_tunable, also))]
    values = {}
    for key in dict.fromkeys(keys):
        holders = [c for c in by_size if key in c.run.recorded and not must_be_typed(c, key)]
        # A file sees only the total size, so there a fixed buffer outranks one per class.
        if options := {c.row.buffer: typed_value(c, key) for c in sorted(holders, key=is_fixed)}:
            values[key] = by_buffer_size(options)
    return values


def is_fixed(choice: Choice) -> bool:
    return "buffer.per_class" not in choice.row.settings


def typed_value(choice: Choice, key: str) -> Any:
    """A weight that was typed as 2 is written as 2.0, or a later 0.5 would have the wrong type."""
    value, recipe = choice.run.recorded[key], recipe_of(choice.run, *choices_of(choice.run)) or {}
    others = [recipe.get(key), *(row.runs[0].recorded.get(key) for row in choice.tried)]
    return float(value) if type(value) is int and float in map(type, others) else value


def by_buffer_size(options: dict[float, Any]) -> Any:
    first, *others = options.values()
    if all(other == first for other in others):
        return first
    listed = ",".join(f"{size}:{literal(value)}" for size, value in options.items())
    return f"${{nearest:${{buffer.size}},{{{listed}}}}}"


def as_yaml(values: Settings) -> str:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *groups, last = key.split(".")
        place = nested
        for group in groups:
            place = place.setdefault(group, {})
        place[last] = value
    return yaml.safe_dump(nested, sort_keys=False, allow_unicode=True, width=1000)
