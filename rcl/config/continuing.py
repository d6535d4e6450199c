"""What `continue_from` takes over from the earlier run's config, and what it refuses."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.errors import UserError
from rcl.base.parts import registered_name
from rcl.base.settings import LIBRARIES, TRAINING_KEYS
from rcl.config.arguments import quoted
from rcl.config.pairing import shipped_with
from rcl.config.schema import OPEN_GROUPS, Config, own_settings
from rcl.record.folder import RunFolder

METHOD_GROUPS = ("strategy", "buffer", "loss", "backbone")
SHAPE_KEYS = ("image_size", "channels", "fit", "window", "percentiles")
PLAIN_OVERRIDE = re.compile(r"[\w.]+=([\w.+-]+|\[[\d.,e+-]*\])")


def earlier_config(folder: str) -> Config:
    return RunFolder(Path(folder).expanduser()).read_earlier_result()["config"]


def is_from_python(config: Config) -> bool:
    """Then its parts are named by their classes, and not by files."""
    return "name" not in config.get("backbone", {})


def inherited_overrides(folder: str, typed: Mapping[str, str]) -> list[str]:
    """The earlier method and its settings. A group's option that is `typed` anew brings its own.

    The folder may be someone else's. So only names, numbers and plain words are taken, which
    choose among the user's own config files, and never a `_target_` or an interpolation.
    """
    config = earlier_config(folder)
    if is_from_python(config):
        return []
    is_same = typed.get("strategy") in (None, config["strategy"]["name"])
    groups = METHOD_GROUPS if is_same else ("backbone",)
    names = [*groups, *["head"] * (groups == METHOD_GROUPS), *OPEN_GROUPS]
    parts = {name: config[name] for name in names if isinstance(config.get(name), dict)}
    settings = {key: config.get(key) for key in TRAINING_KEYS if key not in parts}
    parts = {
        g: part for g, part in parts.items() if typed.get(g) in (None, "auto", part.get("name"))
    }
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
    if "backbone" in parts and config["backbone"].get("architecture") in LIBRARIES:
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
        was, now = (registered_name(each[group]["_target_"]) for each in (earlier, config))
        if was != now and is_from_python(earlier):
            option = option_for(group, was)
            raise UserError(
                f"{config['continue_from']} was made in Python, so continue_from cannot take its "
                f"settings over. Give {group}={option}, with the settings in its config.yaml."
            )
        if was != now:
            raise UserError(
                f"{config['continue_from']} was trained with {group}={earlier[group]['name']}, "
                f"which continue_from cannot change. Leave {group} out."
            )
    if config["backbone"].get("weights"):
        raise UserError(
            "backbone.weights has no effect, as continue_from brings the weights. Leave it out."
        )
    for key in () if is_from_python(earlier) else SHAPE_KEYS:
        if key in earlier["dataset"] and earlier["dataset"][key] != config["dataset"].get(key):
            raise UserError(
                f"{config['continue_from']} has dataset.{key}={earlier['dataset'][key]}, which "
                "continue_from cannot change. Leave it out."
            )


def option_for(group: str, class_name: str) -> str:
    """The packaged file that builds this class."""
    files = sorted(CONF_FOLDER.glob(f"{group}/*.yaml"))
    pattern = re.compile(rf"_target_: [\w.]+\.{re.escape(class_name)}$", re.MULTILINE)
    names = (file.stem for file in files if pattern.search(file.read_text("utf-8")))
    return next(names, f"YOUR_FILE_FOR_{class_name}")
