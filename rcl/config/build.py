"""From a checked config to objects. This is where torch is first imported."""

import inspect
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning.pytorch.loggers import Logger

from rcl.base.errors import UserError, first_line
from rcl.base.files import DamagedFileError
from rcl.base.parts import Part, locate
from rcl.base.rules import check_number
from rcl.base.settings import HardwareSettings, TrainingSettings
from rcl.buffers.policy import Policy
from rcl.config.arguments import literal_text
from rcl.config.schema import Config, own_settings, parts_in, settings_from
from rcl.data.stream import Stream
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.record.finding import folder_of
from rcl.record.migrations import reader_settings
from rcl.strategies.base import Strategy
from rcl.training.device.hardware import choose_device
from rcl.training.earlier_run import EarlierRun
from rcl.training.experiment import Experiment

KINDS = {"dataset": Stream, "strategy": Strategy, "buffer": Policy}


def build_experiment(config: Config) -> Experiment:
    # These are refused before a download, and not after it.
    choose_device(config["device"])
    backbone_of(config)
    settings_of(config)
    stream, earlier = stream_of(config, begun_with(config), reads_validation(config))
    return replace(experiment_on(stream, config), earlier=earlier)


def begun_with(config: Config) -> Config:
    """A run keeps the readers that it began with, so that a mended one does not change its data."""
    folder = folder_of(config)
    if not config["rerun"] and (folder.finished or folder.has_checkpoint):
        with suppress(DamagedFileError):  # which is told when the run is opened
            return reader_settings(folder.read_manifest(), config["dataset"])
    return {}


def stream_of(
    config: Config, kept: Config, validates: bool | None = None
) -> tuple[Stream, EarlierRun | None]:
    """With the run that it continues, if any. The reader also gets the `kept` settings."""
    offers = {key: config[key] for key in ("data_root", "cache_root")}
    offers["fits_thresholds"] = config.get("threshold") is None
    offers["validates"] = validates
    cut = {key: config[key] for key in ("seed", "split")} | kept
    arguments = inspect.signature(part_of(config["dataset"], "dataset").make).parameters.values()
    if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
        offers["seed"] = cut.pop("seed")
        if config["split"] == "test":  # or a reader without `split` must be refused
            offers["split"] = cut.pop("split")
    if config["imbalance_ratio"]["value"] is not None:
        cut["imbalance_ratio"] = config["imbalance_ratio"]["value"]
    path = config.get("continue_from")
    earlier = EarlierRun.open(path, config["cache_root"]) if path else None
    if earlier:
        cut["earlier"] = earlier.facts
    return build(config, "dataset", cut, offered=offers), earlier


def reads_validation(config: Config) -> bool | None:
    """Whether training reads validation images. None: only if it fits thresholds."""
    if config.get("schedule") == "plateau":
        return True
    strategy = locate(config["strategy"]["_target_"], f"strategy={config['strategy']['name']}")
    return False if getattr(strategy, "sets_thresholds", False) else None


def experiment_on(stream: Stream, config: Config) -> Experiment:
    """The config's method and settings, on a stream that is already built."""
    metrics, callbacks = config["metrics"], config["callbacks"]
    return Experiment(
        strategy=build(config, "strategy"),
        buffer=build(config, "buffer"),
        loss=build(config, "loss"),
        backbone=backbone_of(config),
        head=head_of(config),
        stream=stream,
        settings=settings_of(config),
        hardware=settings_from(config, HardwareSettings),
        metrics={name: function_of(part, f"metrics.{name}", 2) for name, part in metrics.items()},
        callbacks=[instantiated(part, f"callbacks.{name}") for name, part in callbacks.items()],
        config=config,
        cache_root=config["cache_root"],
        cache_features=config["cache_features"],
    )


def part_of(part: Config, key: str) -> Part:
    owner = f"{key}={part['name']}" if "name" in part else key
    return Part(locate(part["_target_"], owner), part["_target_"], own_settings(part))


def function_of(config: Config, key: str, arguments: int) -> Part:
    """A class that is built from the settings, or a function that takes them after its own."""
    part = part_of(config, key)
    if not inspect.isclass(part.make):
        part.check_arguments(*[None] * arguments, **part.settings)
    if not callable(part.function):
        raise UserError(f"{key}: {part.target} cannot be called. Give it a __call__ method.")
    return part


def backbone_of(config: Config) -> BackboneSpec:
    part = config["backbone"]
    if "_target_" in part:
        return BackboneSpec.custom(part_of(part, "backbone"))
    Part.of(BackboneSpec).check_arguments(**own_settings(part))
    return BackboneSpec(**own_settings(part))


def head_of(config: Config) -> HeadSpec | None:
    part = config["head"]
    if "_target_" in part:
        return HeadSpec.custom(part_of(part, "head"))
    return Part.of(HeadSpec, **own_settings(part)).build() if own_settings(part) else None


def settings_of(config: Config) -> TrainingSettings:
    functions = {
        key: function_of(config[key], key, arguments)
        for key, arguments in (("schedule", 2), ("augmentation", 1))
        if isinstance(config[key], dict)
    }
    return settings_from(config | functions, TrainingSettings)


def build_loggers(config: Config, folder: Path) -> list[Logger]:
    """Lightning's, by default each in a folder of its name within the run's."""
    loggers = []
    for name, part in parts_in(config["logger"], config["logger"]["name"]).items():
        key = f"logger.{name}"
        takes = part_of(part, key).names
        given = {k: v for k, v in part.items() if v is not None and (k != "name" or takes(k))}
        defaults = {"save_dir": str(folder), "name": name}
        loggers.append(instantiated({k: v for k, v in defaults.items() if takes(k)} | given, key))
    return loggers


def instantiated(part: Config, key: str) -> Any:
    """As Hydra builds it, so that its settings may have a `_target_` too."""
    try:
        return instantiate(escaped(part), _convert_="all")
    except InstantiationException as error:
        cause = first_line(error.__cause__ or error)
        raise UserError(f"{key} cannot be built: {cause}. Correct its settings.") from error


def escaped(value: Any) -> Any:
    """The config has been resolved, so what looks like an interpolation is text."""
    if isinstance(value, dict):
        return {key: escaped(part) for key, part in value.items()}
    return literal_text(value) if isinstance(value, str) else value


def build(
    config: Config, group: str, given: Config | None = None, offered: Config | None = None
) -> Any:
    """Call a group's `_target_` with its settings, `given`, and what it names of `offered`."""
    part = config[group]
    name = part["_target_"].rpartition(".")[2]
    target = locate(part["_target_"], f"{group}={part['name']}")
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
    built = target(**arguments)
    if not isinstance(built, kind := KINDS.get(group, object)):
        raise UserError(
            f"{group}={part['name']} gives a {type(built).__name__}, and must give a "
            f"{kind.__name__} from {kind.__module__}."
        )
    return built
