"""What `continue_from` takes over from the earlier run's config, and what it refuses."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError
from rcl.base.parts import registered_name
from rcl.base.settings import TRAINING_KEYS
from rcl.config.arguments import quoted
from rcl.config.pairing import shipped_with
from rcl.config.schema import OPEN_GROUPS, Config, own_settings
from rcl.record.folder import RunFolder

METHOD_GROUPS = ("strategy", "buffer", "loss", "backbone")
SHAPE_KEYS = ("image_size", "channels", "fit")
PLAIN_OVERRIDE = re.compile(r"[\w.]+=([\w.+-]+|\[[\d.,e+-]*\])")


def earlier_config(folder: str) -> Config:
    return RunFolder(Path(folder).expanduser()).read_earlier_result()["config"]


def inherited_overrides(folder: str, strategy: str | None) -> list[str]:
    """The earlier method and its settings. A `strategy` of another name brings its own.

    The folder may be someone else's. So only names, numbers and plain words are taken, which
    choose among the user's own config files, and never a `_target_` or an interpolation.
    """
    config = earlier_config(folder)
    if "name" not in config.get("backbone", {}):  # made in Python, so its names are not files'
        return []
    groups = METHOD_GROUPS if strategy in (None, config["strategy"]["name"]) else ("backbone",)
    names = [*groups, *["head"] * (groups == METHOD_GROUPS), *OPEN_GROUPS]
    parts = {name: config[name] for name in names if isinstance(config.get(name), dict)}
    settings = {key: config.get(key) for key in TRAINING_KEYS}
    for group, part in parts.items():
        settings[group] = part.get("name")
        settings |= {f"{group}.{key}": value for key, value in own_settings(part).items()}
    settings |= {f"dataset.{key}": config["dataset"].get(key) for key in SHAPE_KEYS}
    settings.pop("backbone.weights", None)  # the model holds them
    overrides = [
        f"{key}={str(value).replace(' ', '') if isinstance(value, list) else value}"
        for key, value in settings.items()
        if value is not None
    ]
    plain = [override for override in overrides if PLAIN_OVERRIDE.fullmatch(override)]
    model = f"{config['backbone'].get('model')}"
    if "_target_" not in config["backbone"] and "/" in model:
        plain.append(f"backbone.model={quoted(model)}")  # a mere name, as model.pt holds the rest
    return plain


def check_continuing(config: Config, choices: Mapping[str, str]) -> None:
    strategy: dict[str, Any] = config["strategy"]
    if not config["dataset"]["traits"].get("continues"):
        raise UserError(
            f"continue_from cannot learn dataset={choices['dataset']}. Give the new images as "
            "dataset=folder or dataset=table, with dataset.path."
        )
    if not strategy.get("traits", {}).get("continues"):
        raise UserError(
            f"strategy={choices['strategy']} cannot go on from an earlier run. Train the first run "
            f"with one of: {', '.join(shipped_with('traits.continues'))}."
        )
    if choices["buffer"] == "ring":
        raise UserError(
            "buffer=ring has given all its room to the earlier tasks, so it cannot continue. "
            "Train the first run with another buffer."
        )
    earlier = earlier_config(config["continue_from"])
    for group in ("strategy", "buffer"):
        if registered_name(earlier[group]["_target_"]) != registered_name(
            config[group]["_target_"]
        ):
            raise UserError(
                f"{config['continue_from']} was trained with {group}={earlier[group]['name']}, "
                f"which continue_from cannot change. Leave {group} out."
            )
