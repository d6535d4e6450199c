"""Check the parts of a resolved config, and give each its option's name."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from rcl.base.errors import UserError
from rcl.base.rules import check_allowed
from rcl.config.schema import (
    DECLARATIONS,
    LISTED_GROUPS,
    OPEN_GROUPS,
    PART_GROUPS,
    Config,
    parts_in,
)
from rcl.record.code import module_file
from rcl.record.provenance import source_file

# A part of these may instead be built in, and then has this key.
BUILT_IN_KEYS = {"backbone": "architecture", "head": "kind", "logger": "project"}


def check_parts(config: Config) -> None:
    for group in (*PART_GROUPS, *OPEN_GROUPS):
        if not isinstance(config[group], str):
            check_part(group, config[group])
    for group in LISTED_GROUPS:
        for name, entry in config[group].items():
            for inner, part in (parts_in(entry, name) or {name: {}}).items():
                check_part(f"{group}.{inner}", part)
    for name, part in parts_in(config["logger"], "").items():
        if name:
            check_part(f"logger.{name}", part)
        needs_writer = part["_target_"].endswith(".TensorBoardLogger")
        if needs_writer and not (find_spec("tensorboard") or find_spec("tensorboardX")):
            raise UserError("That logger needs the tensorboard extra. Run: pip install tensorboard")


def check_part(group: str, part: dict[str, Any]) -> None:
    """Hold a group's settings to the choices and ranges that its file lists under `allowed`."""
    check_allowed(group, part, part.get("allowed", {}))
    if "_target_" in part or needs_target(group, part):
        target = part.get("_target_")
        module = target.rpartition(".")[0] if isinstance(target, str) else ""
        if not module or not (module_file(module) or source_file(str(target))):
            raise UserError(
                f"{group}._target_={target} names no module that Python can find.\n"
                "Write it as file.Class, and put that file in the --config-dir folder."
            )


def needs_target(group: str, part: Config) -> bool:
    if group in BUILT_IN_KEYS:
        is_off = group != "backbone" and not part.keys() - {"name"}
        return not (is_off or BUILT_IN_KEYS[group] in part or parts_in(part))
    return group != "imbalance_ratio"


def name_parts(config: Config, choices: Mapping[str, str]) -> None:
    """What a file declares is dropped, as it is no setting."""

    def settings(part: Config) -> Config:
        return {key: value for key, value in part.items() if key not in DECLARATIONS}

    for group in (*PART_GROUPS, *OPEN_GROUPS):
        part = config[group]
        if group == "logger" and "_target_" in part:  # Lightning's loggers take a name
            config[group] = {"name": choices[group]} | settings(part)
        elif isinstance(part, dict) and group != "imbalance_ratio":  # a preset is just its number
            name = choices.get(group) or part["_target_"].rpartition(".")[2]
            config[group] = settings(part) | {"name": name}
    for group in LISTED_GROUPS:
        config[group] = {name: settings(part) for name, part in parts_in(config[group]).items()}
