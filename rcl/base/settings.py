"""The settings that every strategy shares. They are the command's top-level keys too."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from rcl.base.errors import UserError
from rcl.base.parts import described
from rcl.base.rules import check_choice, check_range

AUGMENTATION_NAMES = ("none", "flip", "crop", "crop_flip", "flip_rotate")
LIBRARIES = ("timm", "transformers")  # whose models a backbone may name
PRECISIONS = ("auto", "bf16", "fp32", "int8")
SCHEDULE_NAMES = ("constant", "cosine", "linear", "plateau", "step")
# What a stage may set for itself, and what a continued run takes over.
TRAINING_KEYS = (
    *("epochs", "lr", "batch_size", "replay_batch_size", "optimizer", "momentum", "weight_decay"),
    *("schedule", "milestones", "milestone_factor", "warmup_epochs", "augmentation"),
)
# A pass without gradients over this many batches takes about the memory of a training step.
BATCHES_PER_PASS = 4
MAX_PASS_SIZE = 4096  # images at a time, when a saved model predicts


@dataclass(kw_only=True)
class FirstTask:
    """The first task's own settings. None: as in the later tasks."""

    epochs: int | None = None
    lr: float | None = None
    milestones: list[int] | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_range("first_task.epochs", self.epochs, at_least=1)
        if self.lr is not None:
            check_range("first_task.lr", self.lr, above=0)
        check_milestones("first_task.milestones", self.milestones or [])

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


def check_input_size(size: int | None) -> None:
    if size is not None:
        check_range("backbone.input_size", size, at_least=4, at_most=2048)


def check_milestones(key: str, milestones: list[int]) -> None:
    are_epochs = all(type(epoch) is int and epoch >= 1 for epoch in milestones)
    if not are_epochs or list(milestones) != sorted(set(milestones)):
        raise UserError(f"{key}={milestones} must list epochs in rising order, as in [80,120].")


@dataclass(kw_only=True)
class TrainingSettings:
    seed: int = 0
    epochs: int = 10
    lr: float = 0.03
    batch_size: int = 32
    replay_batch_size: int | None = None  # None: as batch_size
    optimizer: str = "sgd"
    momentum: float = 0.0
    weight_decay: float = 0.0
    schedule: str | Callable[[float, int], float] = "constant"
    milestones: list[int] = field(default_factory=list)  # epochs after which `step` lowers lr
    milestone_factor: float = 0.1
    warmup_epochs: float = 0.0
    first_task: FirstTask = field(default_factory=FirstTask)
    reuse_first_task: bool = False
    augmentation: str | Callable[[Any], Any] = "none"
    eval_every: int = 0  # epochs between extra evaluations; 0: only when a task ends
    checkpoint_seconds: float = 30.0
    keep_features: bool = False  # of each task's images, with those that the buffer took
    keep_optimizer: bool = False  # its moments go on from task to task
    threshold: float | None = None  # for every multi-label class. None: each is fitted
    refit_thresholds: bool = False  # when a class returns in a later task
    old_thresholds: str = "auto"  # fixed, or carried along with their scores
    bootstrap: int = 0  # resamples for each finding's intervals

    def __post_init__(self) -> None:
        check_range("seed", self.seed, at_least=0, below=2**32)
        check_range("lr", self.lr, above=0)
        check_range("momentum", self.momentum, at_least=0, below=1)
        for key in ("epochs", "batch_size", "replay_batch_size"):
            if getattr(self, key) is not None:
                check_range(key, getattr(self, key), at_least=1)
        for key in ("weight_decay", "warmup_epochs", "eval_every", "checkpoint_seconds"):
            check_range(key, getattr(self, key), at_least=0)
        check_choice("optimizer", self.optimizer, ["sgd", "adam", "adamw", "muon"])
        for key, names in (("schedule", SCHEDULE_NAMES), ("augmentation", AUGMENTATION_NAMES)):
            chosen = getattr(self, key)
            if not callable(chosen) and not isinstance(chosen, Mapping):  # a part, or its config
                check_choice(key, chosen, names)
        if isinstance(self.first_task, Mapping):
            self.first_task = FirstTask(**self.first_task)
        check_milestones("milestones", self.milestones)
        check_range("milestone_factor", self.milestone_factor, above=0, at_most=1)
        if self.threshold is not None:
            check_range("threshold", self.threshold, above=0, below=1)
        check_choice("old_thresholds", self.old_thresholds, ["auto", "fixed", "carried"])
        check_range("bootstrap", self.bootstrap, at_least=0, at_most=100_000)

    def in_task(self, task: int) -> "TrainingSettings":
        """With the first task's own values in place, if it is that one."""
        own = self.first_task.given() if task == 0 else {}
        return replace(self, **own, first_task=FirstTask())

    def describe(self) -> dict[str, Any]:
        settings = {key.name: getattr(self, key.name) for key in fields(self)}
        return described(settings | {"first_task": vars(self.first_task)})


@dataclass(kw_only=True)
class HardwareSettings:
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None  # None: torch's choice, one for each core
    deterministic: bool = False
    graph: bool = False
    compile: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", self.device):
            raise UserError(
                f"device={self.device} is not known. Choose from: auto, cpu, cuda, cuda:N, mps."
            )
        check_choice("precision", self.precision, PRECISIONS)
        if self.precision == "int8" and self.device not in ("auto", "cpu"):
            raise UserError(f"int8 runs on the CPU, and not on {self.device}. Leave one out.")
        if self.threads is not None:
            check_range("threads", self.threads, at_least=1, at_most=1024)
