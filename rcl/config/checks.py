"""Check a composed config and resolve it to plain data, with no need for torch."""

import copy
from collections.abc import Mapping
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from rcl.base.errors import UserError
from rcl.base.rules import check_allowed, check_choice, check_range
from rcl.base.settings import (
    LIBRARIES,
    FirstTask,
    HardwareSettings,
    TrainingSettings,
    check_input_size,
)
from rcl.config.catalog import explained
from rcl.config.continuing import check_continuing
from rcl.config.own_data import check_own, is_own, survey
from rcl.config.schema import (
    DECLARATIONS,
    LISTED_GROUPS,
    OPEN_GROUPS,
    PART_GROUPS,
    Config,
    parts_in,
    settings_from,
)
from rcl.data.location import find_cache_root, find_data_root
from rcl.data.task_split import check_class_order, class_sizes, task_sizes
from rcl.loggers.wandb_place import check_project
from rcl.record.code import module_file
from rcl.record.identity import with_parent_resolved
from rcl.record.provenance import source_file

MAX_BUFFER_SIZE = 1_000_000
NEUTRAL = {
    "replay_batch_size": None,
    "momentum": 0.0,
    "threshold": None,
    "refit_thresholds": False,
    "old_thresholds": "auto",
    "bootstrap": 0,
}
FITTING_KEYS = ("refit_thresholds", "old_thresholds")
FIRST_TASK_KEYS = tuple(key.name for key in fields(FirstTask))
WITHOUT_STEPS: Config = {
    "epochs": 1,
    "lr": 1.0,
    "optimizer": "sgd",
    "momentum": 0.0,
    "weight_decay": 0.0,
    "schedule": "constant",
    "milestones": [],
    "milestone_factor": 0.1,
    "warmup_epochs": 0.0,
    "augmentation": "none",
    "keep_optimizer": False,
}
# A part of these may instead be built in, and then has this key.
BUILT_IN_KEYS = {"backbone": "architecture", "head": "kind", "logger": "project"}


def resolve(composed: DictConfig, choices: Mapping[str, str]) -> tuple[Config, dict[str, str]]:
    """The checked config, and the reason for each key that has no effect on this job.

    Those keys are given one fixed value, so that jobs which differ only in them hash alike.
    """
    own_keys = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    survey(own_keys)
    with explained():
        prepare_interpolations(own_keys, composed, choices)
        if (per_class := own_keys.buffer.per_class) is not None:  # tuned settings go by the size
            if not (classes := own_keys.dataset.traits.get("classes")):
                raise UserError(
                    "buffer.per_class needs `classes` in the data set's traits. Add it."
                )
            check_range(
                "buffer.per_class", per_class, at_least=1, at_most=MAX_BUFFER_SIZE // classes
            )
            own_keys.buffer.size = per_class * classes
        config = cast(Config, OmegaConf.to_container(own_keys, resolve=True, throw_on_missing=True))
    if isinstance(tasks := config["dataset"].get("tasks"), str):
        config["dataset"]["tasks"] = config["dataset"]["traits"].get("splits", {}).get(tasks, tasks)
    idle = idle_keys(config, choices)
    if choices["buffer"] == "none":
        config["buffer"] |= {"size": 0, "per_class": None}
    else:
        check_buffer_size(config["buffer"]["size"])
    settings_from(config, TrainingSettings)
    settings_from(config, HardwareSettings)
    check_choice("split", config["split"], ["test", "val"])
    check_sharing(config)
    if choices["logger"] == "wandb":
        check_project(config["logger"]["project"])
    if config["continue_from"]:
        check_continuing(config, choices)
    check_parts(config)
    check_input_size(config["backbone"].get("input_size"))
    if config["schedule"] == "step" and not config["milestones"] and "milestones" not in idle:
        raise UserError("schedule=step needs its epochs. Give them, as in milestones=[80,120].")
    if "imbalance_ratio.value" in idle:
        config["imbalance_ratio"]["value"] = None
    elif not is_own(config["dataset"]):
        check_long_tail(config)
    if is_own(config["dataset"]):
        check_own(config)
    check_slots(config, choices["strategy"])

    config["replay_batch_size"] = config["replay_batch_size"] or config["batch_size"]
    neutral = copy.deepcopy(NEUTRAL | WITHOUT_STEPS)
    config |= {key: neutral[key] for key in neutral if key in idle}
    config["first_task"] |= {key: None for key in FIRST_TASK_KEYS if f"first_task.{key}" in idle}
    if "dataset.overlap" in idle and "overlap" in config["dataset"]:
        config["dataset"] |= {"overlap": True, "scored": "all"}
    if "backbone.width" in idle:
        config["backbone"].pop("width", None)  # a protocol's, for the data set's own backbone
    config["data_root"] = str(find_data_root(config["data_root"]))
    config["cache_root"] = str(find_cache_root(config["cache_root"]))
    config["out"] = str(Path(config["out"]).expanduser())
    name_parts(config, choices)
    return with_parent_resolved(config), idle


def prepare_interpolations(
    own_keys: DictConfig, composed: DictConfig, choices: Mapping[str, str]
) -> None:
    """Let `${strategy.name}` and `${hydra:...}` resolve, as they would within a Hydra job."""
    text = str(own_keys)
    for group in (group for group in PART_GROUPS if f"${{{group}.name}}" in text):
        OmegaConf.update(own_keys, f"{group}.name", choices[group], force_add=True)
    if "${hydra:" in text and "hydra" in composed:
        HydraConfig.instance().set_config(copy.deepcopy(composed))


def idle_keys(config: Config, choices: Mapping[str, str]) -> dict[str, str]:
    idle: dict[str, str] = {}
    if choices["buffer"] == "none":
        reason = f"strategy={choices['strategy']} keeps no buffer"
        idle |= dict.fromkeys(["buffer.size", "buffer.per_class", "replay_batch_size"], reason)
    elif config["buffer"]["per_class"]:
        idle["buffer.size"] = "buffer.per_class sets the size"
    if not config["strategy"].get("traits", {}).get("draws", True):
        idle["replay_batch_size"] = f"strategy={choices['strategy']} has no replay batch"
    if not config["strategy"].get("traits", {}).get("steps", True):
        idle |= dict.fromkeys(WITHOUT_STEPS, f"strategy={choices['strategy']} takes no steps")
        idle |= {f"first_task.{key}": idle["lr"] for key in FIRST_TASK_KEYS}
    elif config["schedule"] != "step":
        keys = ["milestones", "milestone_factor", "first_task.milestones"]
        idle |= dict.fromkeys(keys, "only schedule=step has milestones")
    if config["continue_from"]:
        reason = "the first task is the earlier run's"
        idle |= {f"first_task.{key}": reason for key in FIRST_TASK_KEYS}
    if config["optimizer"] != "sgd":
        idle["momentum"] = f"optimizer={config['optimizer']} takes none, and only sgd does"
    if config["dataset"]["traits"]["labels"] != "multi_label":
        reason = f"dataset={choices['dataset']} is single-label"
        idle |= dict.fromkeys(["threshold", *FITTING_KEYS, "bootstrap"], reason)
        if is_own(config["dataset"]):
            idle |= dict.fromkeys(["dataset.overlap", "dataset.scored"], reason)
    elif config["strategy"].get("traits", {}).get("sets_thresholds"):
        reason = f"strategy={choices['strategy']} sets its thresholds itself"
        idle |= dict.fromkeys(["threshold", *FITTING_KEYS], reason)
    elif config["threshold"] is not None:
        idle |= dict.fromkeys(FITTING_KEYS, "threshold is the same for all classes and tasks")
    if (library := config["backbone"].get("architecture")) in LIBRARIES:
        idle["backbone.width"] = f"a {library} model has its own"
    is_thinned = (
        is_own(config["dataset"]) and config["dataset"]["traits"]["labels"] != "multi_label"
    )
    if "head_size" not in config["dataset"] and not is_thinned:
        reason = f"dataset={choices['dataset']} has an imbalance of its own"
        idle |= dict.fromkeys(["imbalance_ratio", "imbalance_ratio.value"], reason)
    return idle


def check_sharing(config: Config) -> None:
    if config["jobs_per_device"] is not None:
        check_range("jobs_per_device", config["jobs_per_device"], at_least=1, at_most=1024)
    if (gpus := config["gpus"]) is not None:
        if not gpus or len(set(gpus)) < len(gpus) or not all(0 <= gpu < 100 for gpu in gpus):
            raise UserError(f"gpus={gpus} must list each GPU's number once, as in gpus=[0,1].")
        if config["device"] not in ("auto", "cuda"):
            raise UserError(f"gpus has no effect with device={config['device']}. Leave one out.")


def refuse_sharing(config: Config, reason: str) -> None:
    for key in ("gpus", "jobs_per_device"):
        if config[key] is not None:
            raise UserError(f"{key} has no effect {reason}. Leave it out.")


def check_buffer_size(size: Any) -> None:
    is_count = isinstance(size, int | float) and 1 <= size <= MAX_BUFFER_SIZE and size % 1 == 0
    if not is_count and not (isinstance(size, float) and 0 < size < 1):
        raise UserError(
            f"buffer.size={size!r} is out of range. Give a whole number of images from 1 to "
            f"{MAX_BUFFER_SIZE:,}, or a share of the stream below 1."
        )


def check_long_tail(config: Config) -> None:
    dataset, ratio = config["dataset"], config["imbalance_ratio"]["value"]
    if ratio is None:
        raise UserError("imbalance_ratio has no value. Give a number up to 1, such as 0.01.")
    classes = dataset["traits"]["classes"]
    class_sizes(classes, dataset["head_size"], ratio, config["split"])
    task_sizes(dataset["tasks"], classes)
    check_class_order(dataset["class_order"], dataset["class_order_seed"], classes)


def check_slots(config: Config, strategy: str) -> None:
    """A share of the stream, or tasks that depend on files, are left for the strategy to refuse."""
    dataset, size = config["dataset"], config["buffer"]["size"]
    if config["strategy"].get("traits", {}).get("slot_for_each_task") and "head_size" in dataset:
        tasks = len(task_sizes(dataset["tasks"], dataset["traits"]["classes"]))
        if 1 <= size < tasks:
            raise UserError(
                f"strategy={strategy} needs an exemplar for each of the {tasks} tasks, and "
                f"buffer.size is {size}. Use buffer.size={tasks} or more."
            )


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
        for file, entry in config[group].items():
            if "_target_" not in entry:  # the report's commands need the file's name
                typed = {f"{group}.{name}": f"{group}.{file}.{name}" for name in parts_in(entry)}
                config["part_keys"] = config.get("part_keys", {}) | typed
        config[group] = {name: settings(part) for name, part in parts_in(config[group]).items()}
