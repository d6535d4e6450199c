"""What `rcl run --help` says of the groups and the settings."""

import re
import textwrap
from collections.abc import Iterable

from rcl.base.config_dirs import CONF_FOLDER
from rcl.config.schema import RunSchema

WIDTH, MARGIN = 98, 24
ABLATION = re.compile(r"(rclp|pbr|blp_no)_.*")
DATA_SETS_OWN = "the data set's"
# Each one's meaning and default.
GROUPS = {
    "dataset": ("the images and their tasks", "digits_lt"),
    "strategy": ("the method", "rclp, and bda on your own images"),
    "backbone": ("the network", f"the method's or {DATA_SETS_OWN}"),
    "protocol": ("the size of the recipe", "paper"),
    "imbalance_ratio": ("the smallest class over the largest, or any number", DATA_SETS_OWN),
    "buffer": ("which images are kept for replay", "auto"),
    "loss": ("the classification loss", "auto"),
    "head": ("the classifier", "auto"),
    "schedule": ("how the learning rate changes within a task", DATA_SETS_OWN),
    "augmentation": ("random changes to the training images", DATA_SETS_OWN),
    "logger": ("where to log, besides the run's folder", "none"),
    "experiment": ("a prepared sweep", "none"),
}
FROM_DATA_SET = {
    "epochs": "passes over each task",
    "lr": "the learning rate",
    "batch_size": "new images per step",
    "optimizer": "sgd, adam, adamw or muon",
    "momentum": "for sgd",
    "weight_decay": "the optimiser's",
    "milestones": "the epochs after which schedule=step lowers lr",
    "warmup_epochs": "over which lr rises from 0",
    "keep_optimizer": "carry the optimiser's moments from task to task",
    "threshold": "one multi-label threshold for all classes; null fits each",
    "bootstrap": "resamples for each multi-label class's intervals",
    "buffer.size": "exemplars in all, or below 1 a share of the stream",
    "buffer.per_class": "instead, exemplars for each class seen",
    "dataset.tasks": "a count, each task's size, or a split such as B50-C10",
}
# The schema has their defaults.
SETTINGS = {
    "seed": "fixes the data and the training",
    "split": "test, or val to score held-out images while you tune",
    "replay_batch_size": "replayed images per step; null is batch_size",
    "milestone_factor": "what a milestone multiplies lr by",
    "first_task.epochs": "the first task's own; so are first_task.lr and first_task.milestones",
    "reuse_first_task": "runs with the same first task train it once",
    "refit_thresholds": "fit a class's threshold again when it returns",
    "old_thresholds": "auto, fixed, or carried along with their scores",
    "continue_from": "a finished run's folder, to go on from",
    "metrics": "your own metrics",
    "callbacks": "Lightning's callbacks",
    "eval_every": "epochs between further evaluations; 0 is none",
    "keep_features": "keep each task's features, for t-SNE",
    "device": "auto, cpu, cuda, cuda:N or mps",
    "precision": "auto, bf16, fp32, or int8 for a method without gradient steps",
    "threads": "null is one per core, or one per job in a parallel sweep",
    "deterministic": "make a GPU run repeat exactly",
    "graph": "replay each step as a CUDA graph",
    "compile": "pass the backbone through torch.compile",
    "gpus": "those that a sweep uses; null is all",
    "jobs_per_device": "a sweep's parallel jobs; null is 1 per GPU or core",
    "checkpoint_seconds": "the most work that a kill can cost",
    "data_root": "where data sets lie; null is RCL_DATA, or your cache folder",
    "cache_root": "for images and features; null is RCL_CACHE, or that folder",
    "cache_features": "store a frozen backbone's features",
    "out": "where the runs' folders go",
    "report": "a sweep ends with its report",
    "verbose": "true prints all of each job in a sweep",
    "rerun": "train a finished run again",
    "dry_run": "check and list the jobs, and train none",
}


def help_text() -> str:
    lines = ["groups, with their defaults in brackets:"]
    for group, (meaning, default) in GROUPS.items():
        options = sorted(file.stem for file in (CONF_FOLDER / group).glob("*.yaml"))
        rows = [name for name in options if group == "strategy" and ABLATION.fullmatch(name)]
        lines.append(entry(group, f"{meaning} [{default}]"))
        lines.append(listed(name for name in options if name not in rows))
        lines += [entry("", "rows of the ablations:"), listed(rows)] * bool(rows)
    lines += ["", "settings whose defaults come from the data set, the protocol or the method:"]
    lines += [entry(key, meaning) for key, meaning in FROM_DATA_SET.items()]
    lines += ["", "other settings:"]
    lines += [entry(key, f"{meaning} [{default_of(key)}]") for key, meaning in SETTINGS.items()]
    return "\n".join([*lines, "", "--cfg job prints every setting, each group's own included."])


def default_of(key: str) -> str:
    default = getattr(RunSchema(), key, None)
    return "null" if default is None else "none" if default == {} else str(default).lower()


def entry(key: str, text: str) -> str:
    first = f"  {key}".ljust(MARGIN)
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=" " * MARGIN)


def listed(options: Iterable[str]) -> str:
    return entry("", ", ".join(options))
