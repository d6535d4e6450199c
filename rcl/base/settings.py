"""The settings that every strategy shares. They are the command's top-level keys too."""

import re
from dataclasses import dataclass

from rcl.base.errors import UserError
from rcl.base.rules import check_choice, check_range

AUGMENTATION_NAMES = ("none", "flip", "crop_flip", "flip_rotate")
# A pass without gradients over this many batches takes about the memory of a training step.
BATCHES_A_PASS = 4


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
    schedule: str = "constant"
    augmentation: str = "none"
    eval_every: int = 0  # epochs between extra evaluations; 0: only when a task ends
    checkpoint_seconds: float = 30.0
    keep_features: bool = False  # of each task's images, with those that the buffer took
    keep_optimizer: bool = False  # its moments go on from task to task
    refit_thresholds: bool = False  # when a class returns in a later task
    bootstrap: int = 0  # resamples for each finding's intervals

    def __post_init__(self) -> None:
        check_range("seed", self.seed, at_least=0, below=2**32)
        check_range("lr", self.lr, above=0)
        check_range("momentum", self.momentum, at_least=0, below=1)
        for key in ("epochs", "batch_size", "replay_batch_size"):
            if getattr(self, key) is not None:
                check_range(key, getattr(self, key), at_least=1)
        for key in ("weight_decay", "eval_every", "checkpoint_seconds"):
            check_range(key, getattr(self, key), at_least=0)
        check_choice("optimizer", self.optimizer, ["sgd", "adam", "adamw", "muon"])
        check_choice("schedule", self.schedule, ["constant", "cosine", "linear", "plateau"])
        check_choice("augmentation", self.augmentation, AUGMENTATION_NAMES)
        check_range("bootstrap", self.bootstrap or 0, at_least=0, at_most=100_000)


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
        check_choice("precision", self.precision, ["auto", "bf16", "fp32"])
        if self.threads is not None:
            check_range("threads", self.threads, at_least=1, at_most=1024)
