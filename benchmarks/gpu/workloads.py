"""ResNet-18 in bf16 on noise, brought to the steps that are counted or timed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np
from torch import Tensor

from benchmarks.contender import WARM_UP_STEPS
from benchmarks.sides.ours import noise_stream
from rcl.config.build import experiment_on
from rcl.config.loading import load_config
from rcl.data.images.mapped import MappedImages
from rcl.training.experiment import Experiment
from rcl.training.learner import Learner

COUNTED_STEPS = {
    "er": ("strategy=er",),
    "er with Muon": ("strategy=er", "optimizer=muon", "lr=0.003"),
    "blp": ("strategy=blp",),
    "cls_er": ("strategy=cls_er",),
}


def on_noise(device: str, side: int, steps: int, *overrides: str) -> Experiment:
    """A first task that fills a replay batch, and a second with `steps` beyond the warm-up."""
    settings = ("dataset=cifar10_lt", "epochs=1", "precision=bf16", f"device={device}")
    config = load_config(*settings, *overrides)
    first, second = (count * config["batch_size"] for count in (3, WARM_UP_STEPS + steps + 2))
    classes = np.concatenate([np.arange(first) % 5, 5 + np.arange(second) % 5])
    shape = (len(classes), side, side, 3)
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return experiment_on(noise_stream(images, classes, tasks=2), config)


def small_images(device: str, *overrides: str) -> Experiment:
    return on_noise(device, 32, 1, *overrides)


def large_images(device: str, steps: int, *overrides: str) -> Experiment:
    """At 224 px, as mapped images."""
    backbone = ("backbone=timm", "backbone.pretrained=false")
    experiment = on_noise(device, 224, steps, "strategy=er", *backbone, *overrides)
    train = experiment.stream.train
    images = MappedImages((train.pixels.numpy(),), np.arange(len(train)))
    experiment.stream = replace(experiment.stream, train=replace(train, images=images))
    return experiment


@contextmanager
def in_second_task(experiment: Experiment) -> Iterator[tuple[Learner, Iterator[Tensor]]]:
    """The learner after its warm-up steps, and the batches that are left."""
    learner = experiment.learner()
    with learner.hardware.configured():
        learner.begin(0)
        for rows in learner.batches:
            learner.training_step(rows)
        learner.strategy.end_task(learner.data)
        learner.begin(1)
        batches = iter(learner.batches)
        for rows in islice(batches, WARM_UP_STEPS):
            learner.training_step(rows)
        yield learner, batches
