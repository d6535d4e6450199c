"""From a checked config to objects. This is where torch is first imported."""

import inspect
from dataclasses import replace
from importlib import import_module
from typing import Any

from rcl.base.errors import UserError
from rcl.base.rules import check_number
from rcl.base.settings import HardwareSettings, TrainingSettings
from rcl.config.schema import Config, own_settings, settings_from
from rcl.data.stream import Stream
from rcl.models.backbones import BackboneSpec
from rcl.training.earlier_run import EarlierRun
from rcl.training.experiment import Experiment
from rcl.training.hardware import choose_device


def build_experiment(config: Config) -> Experiment:
    # These two are refused before a download, and not after it.
    choose_device(config["device"])
    BackboneSpec(**own_settings(config["backbone"]))
    folders = {key: config[key] for key in ("data_root", "cache_root")}
    cut = {key: config[key] for key in ("seed", "split")}
    if config["imbalance_ratio"]["value"] is not None:
        cut["imbalance_ratio"] = config["imbalance_ratio"]["value"]
    path = config.get("continue_from")
    earlier = EarlierRun.open(path, config["cache_root"]) if path else None
    if earlier:
        cut["earlier"] = earlier.facts
    stream = build(config, "dataset", cut, offered=folders)
    return replace(experiment_on(stream, config), earlier=earlier)


def experiment_on(stream: Stream, config: Config) -> Experiment:
    """The config's method and settings, on a stream that is already built."""
    return Experiment(
        strategy=build(config, "strategy"),
        buffer=build(config, "buffer"),
        loss=build(config, "loss"),
        backbone=BackboneSpec(**own_settings(config["backbone"])),
        stream=stream,
        settings=settings_from(config, TrainingSettings),
        hardware=settings_from(config, HardwareSettings),
        config=config,
    )


def build(
    config: Config, group: str, given: Config | None = None, offered: Config | None = None
) -> Any:
    """Call a group's `_target_` with its settings, `given`, and what it names of `offered`."""
    part = config[group]
    module, _, name = part["_target_"].rpartition(".")
    target = getattr(import_module(module), name, None)
    if target is None:
        raise UserError(f"{group}={part['name']}: {module} has no {name}. Correct its _target_.")
    signature = inspect.signature(target)
    arguments = own_settings(part) | (given or {})
    arguments |= {k: v for k, v in (offered or {}).items() if k in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UserError(
            f"{group}={part['name']} does not fit {name}: {error}.\n"
            "Each setting in the YAML file must be a field of the dataclass, and the reverse."
        ) from error
    for key, parameter in signature.parameters.items():
        # A user's file need not list its numbers under `allowed`.
        if key in arguments and parameter.annotation in (int, float, "int", "float"):
            check_number(f"{group}.{key}", arguments[key])
    return target(**arguments)
