"""Avalanche, with the same network, batches, buffer and threads. It has its own environment."""

from typing import Any

import numpy as np
import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.training.plugins import ReplayPlugin, SupervisedPlugin
from avalanche.training.supervised import DER, Naive
from numpy.typing import NDArray
from PIL import Image

from benchmarks.contender import BATCH_SIZE, BUFFER_SIZE, Case, Turns
from benchmarks.sides.plain import AUGMENT, Classifier


class Pictures(torch.utils.data.Dataset[tuple[Image.Image, int]]):
    """Serves images as torchvision's CIFAR10 does."""

    def __init__(self, images: NDArray[np.uint8], classes: NDArray[np.int64]) -> None:
        self.images, self.targets = images, classes.tolist()

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return Image.fromarray(self.images[index]), self.targets[index]


class TakeTurns(SupervisedPlugin):  # type: ignore[misc]
    def __init__(self, turns: Turns) -> None:
        super().__init__()
        self.turns = turns

    def after_training_iteration(self, strategy: Any, **_: Any) -> None:
        if strategy.experience.current_experience == 1:
            self.turns.stepped()


def train(case: Case, turns: Turns) -> None:
    pictures, net = Pictures(*case.images()), Classifier(case.width)
    benchmark = nc_benchmark(
        pictures,
        pictures,
        n_experiences=2,
        task_labels=False,
        shuffle=False,
        train_transform=AUGMENT,
        eval_transform=AUGMENT,
    )
    shared = {
        "model": net,
        "optimizer": torch.optim.SGD(net.parameters(), 0.01),
        "train_mb_size": BATCH_SIZE,
        "eval_mb_size": BATCH_SIZE,
        "device": turns.hardware.device,
    }
    if case.strategy == "er":
        replay = ReplayPlugin(BUFFER_SIZE, batch_size=BATCH_SIZE, batch_size_mem=BATCH_SIZE)
        strategy = Naive(**shared, plugins=[replay, TakeTurns(turns)])
    else:
        memory = {"mem_size": BUFFER_SIZE, "batch_size_mem": BATCH_SIZE}
        strategy = DER(**shared, **memory, alpha=0.1, beta=0.5, plugins=[TakeTurns(turns)])
    for experience in benchmark.train_stream:
        strategy.train(experience)
