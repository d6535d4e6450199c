"""A real rcl run, with all that it costs: Lightning, augmentation, buffer, meter and display."""

from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.contender import CLASSES, MEAN, STD, Case, Turns
from rcl.base.heap import keep_freed_memory
from rcl.config.build import experiment_on
from rcl.config.loading import load_config
from rcl.data.image_set import ImageSet
from rcl.data.stream import Stream, Task
from rcl.loggers.terminal import Terminal
from rcl.record.watcher import Position, Watcher

VARIANTS = {"derpp_one_draw": ["strategy=derpp", "strategy.one_draw=true"]}


@dataclass
class TakeTurns(Watcher):
    turns: Turns

    def stepped(self, position: Position) -> None:
        if position.task == 2:
            self.turns.stepped()


def train(case: Case, turns: Turns) -> None:
    config = load_config(
        *("dataset=cifar10_lt", "epochs=1", "lr=0.01", "checkpoint_seconds=1e9"),
        *VARIANTS.get(case.strategy, [f"strategy={case.strategy}"]),
        *(f"backbone.width={case.width}", f"device={case.device}"),
        *(f"precision={case.precision}", f"graph={case.graph}", f"compile={case.compile}"),
    )
    experiment = experiment_on(noise_stream(*case.images(), tasks=2), config)
    keep_freed_memory()
    with TemporaryDirectory() as folder:
        experiment.run(folder, watchers=[Terminal(), TakeTurns(turns)])


def noise_stream(images: NDArray[np.uint8], classes: NDArray[np.int64], tasks: int) -> Stream:
    """Each class's first image is scored too."""
    names = tuple(map(str, range(CLASSES)))
    source = ImageSet(
        class_names=names, images=images, classes=classes, is_test=classes < 0, mean=MEAN, std=STD
    )
    return Stream(
        name="noise",
        class_names=names,
        multi_label=False,
        mean=MEAN,
        std=STD,
        tasks=tuple(
            Task(tuple(group.tolist()), torch.from_numpy(np.flatnonzero(np.isin(classes, group))))
            for group in np.array_split(np.arange(CLASSES), tasks)
        ),
        train=source.examples(np.arange(len(classes))),
        validation={},
        scored={"default": source.examples(np.unique(classes, return_index=True)[1])},
    )
