"""The types of the command's keys. A group's own settings live in its YAML files."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from rcl.base.settings import AUGMENTATION_NAMES, SCHEDULE_NAMES, HardwareSettings, TrainingSettings

Config = dict[str, Any]  # a checked config with every interpolation resolved
Settings = TypeVar("Settings", TrainingSettings, HardwareSettings)


# The groups whose files fill the key of the same name.
PART_GROUPS = (
    *("dataset", "strategy", "buffer", "loss", "imbalance_ratio", "backbone", "logger", "head"),
)
# Their key holds a built-in's name, or a part as the others' do.
OPEN_GROUPS = {"schedule": SCHEDULE_NAMES, "augmentation": AUGMENTATION_NAMES}
GROUPS = (*PART_GROUPS, *OPEN_GROUPS, "protocol", "experiment")
# Several of their options can be chosen. Their key holds each one's part by its name.
LISTED_GROUPS = ("metrics", "callbacks")
# Keys of a group's file that describe it, and are not settings.
DECLARATIONS = ("supports", "allowed", "traits")


@dataclass
class ImbalanceRatio:
    value: float | None = None


@dataclass(kw_only=True)
class RunSchema(HardwareSettings, TrainingSettings):
    dataset: dict[str, Any] = field(default_factory=dict)
    strategy: dict[str, Any] = field(default_factory=dict)
    buffer: dict[str, Any] = field(default_factory=dict)
    loss: dict[str, Any] = field(default_factory=dict)
    imbalance_ratio: ImbalanceRatio = field(default_factory=ImbalanceRatio)
    backbone: dict[str, Any] = field(default_factory=dict)
    logger: dict[str, Any] = field(default_factory=dict)
    head: dict[str, Any] = field(default_factory=dict)
    schedule: Any = "constant"
    augmentation: Any = "none"
    metrics: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)
    protocol: str = "paper"
    split: str = "test"
    continue_from: str | None = None  # a finished run's folder
    data_root: str | None = None  # None: RCL_DATA, else the user's cache folder
    cache_root: str | None = None  # for images and features. None: RCL_CACHE, else that folder too
    cache_features: bool = True  # those of a frozen backbone
    out: str = "outputs"
    gpus: list[int] | None = None  # of a sweep. None: all that are visible
    jobs_per_device: int | None = None  # None: one on a GPU, and one for each core of the CPU
    report: bool = True  # a sweep ends with it
    verbose: bool | None = None  # None: a single run is, and a sweep's job gets one line
    rerun: bool = False
    dry_run: bool = False


def settings_from(config: Config, kind: type[Settings]) -> Settings:
    return kind(**{key.name: config[key.name] for key in fields(kind) if key.name in config})


def own_settings(part: dict[str, Any]) -> dict[str, Any]:
    """The keys of a group that its object is built with."""
    reserved = ("name", "_target_", *DECLARATIONS)
    return {key: value for key, value in part.items() if key not in reserved}


def parts_in(group: Any, name: str = "") -> dict[str, Config]:
    """All that has a `_target_`, by its key. A file may hold one part, or several by name."""
    if not isinstance(group, dict):
        return {}
    if "_target_" in group:
        return {name: group}
    return {k: part for key, inner in group.items() for k, part in parts_in(inner, key).items()}
