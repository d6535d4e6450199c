"""Streams and experiments small enough to train in a moment."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from rcl.config.build import build
from rcl.config.loading import load_config
from rcl.data.examples import Examples
from rcl.data.image_set import ImageSet
from rcl.data.labels import Labels
from rcl.data.mosaic import mosaic_stream
from rcl.data.stream import Stream, Task
from rcl.models.backbones import BackboneSpec
from rcl.results.watcher import Watcher
from rcl.settings import HardwareSettings, TrainingSettings
from rcl.state import leaves
from rcl.training.experiment import Experiment

ROOT = Path(__file__).parents[1]
REPLAYING = ["er", "derpp", "rclp", "pbr"]
STRATEGIES = ["finetune", "joint", *REPLAYING]
BUFFERS = ["reservoir", "task_balanced", "class_balanced", "uncertainty"]
MULTI_LABEL = [name for name in STRATEGIES if name != "pbr"]
CASES = [(name, False) for name in STRATEGIES] + [(name, True) for name in MULTI_LABEL]
SHORT = ("epochs=1", "backbone.width=8", "batch_size=64")  # for the command


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def results(out="outputs"):
    return [json.loads(path.read_bytes()) for path in sorted(Path(out).glob("*/result.json"))]


def image_set(sizes, test_size=4, side=8):
    """Each class is a pattern of its own under noise."""
    random = np.random.RandomState(0)
    classes = np.repeat(np.tile(range(len(sizes)), 2), [*sizes, *[test_size] * len(sizes)])
    patterns = random.randint(200, size=(len(sizes), side, side, 1))
    images = patterns[classes] + random.randint(56, size=(len(classes), side, side, 1))
    return ImageSet(
        class_names=tuple(f"c{index}" for index in range(len(sizes))),
        images=images.astype(np.uint8),
        classes=classes,
        is_test=np.arange(len(classes)) >= sum(sizes),
        mean=(0.5,),
        std=(0.25,),
    )


def single_label_stream(tasks=((9, 8), (6, 5), (4, 3))):
    """`tasks` holds each task's class sizes."""
    source = image_set([size for task in tasks for size in task])
    train_rows = np.flatnonzero(~source.is_test)
    groups = np.split(np.arange(len(source.class_names)), np.cumsum([*map(len, tasks)])[:-1])
    members = [np.flatnonzero(np.isin(source.classes[train_rows], group)) for group in groups]
    return Stream(
        name="toy",
        class_names=source.class_names,
        multi_label=False,
        mean=source.mean,
        std=source.std,
        tasks=tuple(
            Task(tuple(group.tolist()), torch.from_numpy(rows))
            for group, rows in zip(groups, members, strict=True)
        ),
        train=source.examples(train_rows),
        validation={},
        scored={"default": source.examples(np.flatnonzero(source.is_test))},
    )


def multi_label_stream():
    source = image_set([6] * 10, side=4)
    rows = np.arange(len(source.classes))
    pools = {"train": rows[::3], "val": rows[1::3], "test": rows[2::3]}
    counts = {"train": 24, "val": 30, "test": 30}
    stream = mosaic_stream("toy", source, pools=pools, counts=counts, split="test", seed=0)
    return Stream(**vars(stream) | {"tasks": stream.tasks[:4]})


@cache
def shipped(*overrides):
    return load_config(*overrides)


def experiment(strategy="er", multi_label=False, *overrides, stream=None, size=10, **settings):
    """A shipped strategy, with its default buffer and loss, on a toy stream."""
    dataset = "digits_mosaic" if multi_label else "digits_lt"
    config = shipped(f"strategy={strategy}", f"dataset={dataset}", *overrides)
    buffer = build(config, "buffer")
    buffer.size = buffer.size and size
    defaults = {"epochs": 2, "batch_size": 4, "lr": 0.05, "augmentation": "crop_flip"}
    return Experiment(
        stream=stream or (multi_label_stream() if multi_label else single_label_stream()),
        backbone=BackboneSpec("convnet", 8),
        strategy=build(config, "strategy"),
        buffer=buffer,
        loss=build(config, "loss"),
        settings=TrainingSettings(**defaults | settings),
        hardware=HardwareSettings(precision="fp32", threads=1),
    )


def train(experiment, folder, *watchers, **options):
    return experiment.run(folder, watchers=watchers, **options)


def learner_in_task(experiment, task):
    """A learner that has trained the earlier tasks and has just begun this one."""
    learner = experiment.learner()
    for earlier in range(task):
        learner.begin(earlier)
        for rows in learner.batches:
            learner.training_step(rows)
        learner.strategy.end_task(learner.data)
    learner.begin(task)
    learner.meter.drain()
    return learner


def examples(classes, class_count, first_id=0):
    """Single-label images that are filled with their own id."""
    ids = first_id + torch.arange(len(classes))
    images = (ids % 256).to(torch.uint8).view(-1, 1, 1, 1).repeat(1, 8, 8, 1)
    truth = torch.tensor(classes, dtype=torch.long)[:, None] == torch.arange(class_count)
    return Examples(images, Labels.observe(truth), ids)


def plain(state):
    return [leaf.tolist() if torch.is_tensor(leaf) else leaf for leaf in leaves(state)]


def fingerprint(folder):
    """The weights, thresholds, buffer and strategy state that a run ended with."""
    files = [Path(folder, name) for name in ("model.pt", "strategy.pt")]
    return plain([torch.load(file, weights_only=True) for file in files])


class Crash(Exception):
    pass


class CrashAt(Watcher):
    def __init__(self, step):
        self.step = step

    def stepped(self, position):
        if position.step == self.step:
            raise Crash


class Listener(Watcher):
    def __init__(self):
        self.lines, self.steps = [], []

    def tell(self, line):
        self.lines.append(line)

    def stepped(self, position):
        self.steps.append(position)
