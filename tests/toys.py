"""Streams and experiments small enough to train in a moment."""

import csv
import json
import textwrap
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import yaml

from rcl.base.settings import HardwareSettings, TrainingSettings
from rcl.config.build import build
from rcl.config.loading import load_config
from rcl.conformance.toys import multi_label_stream, single_label_stream
from rcl.conformance.trial import plain
from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.models.backbones import BackboneSpec
from rcl.record.watcher import Watcher
from rcl.training.experiment import Experiment

ROOT = Path(__file__).parents[1]
FILES = {f.stem: yaml.safe_load(f.read_text()) for f in sorted(ROOT.glob("conf/strategy/*.yaml"))}
# An ablation's row has no class of its own, and is left out, as are methods without steps.
WITH_STEPS = {
    name: file
    for name, file in FILES.items()
    if "_target_" in file and file.get("traits", {}).get("steps", True)
}
# The field's methods have stages, additions or heads that the shared tests do not expect.
FIELD = ["lucir", "podnet", "bic", "wa", "der_expand", "dgr", "csc", "prs"]
TRANSFORMER = ["l2p", "dualprompt", "coda_prompt", "inflora", "slca", "fecam", "ranpac_adapter"]
SUPPORTS = {name: file["supports"] for name, file in WITH_STEPS.items() if name not in FIELD}
STRATEGIES = [name for name in SUPPORTS if "single_label" in SUPPORTS[name]]
MULTI_LABEL = [name for name in SUPPORTS if "multi_label" in SUPPORTS[name]]
REPLAYING = [name for name in STRATEGIES if SUPPORTS[name]["single_label"] != ["none"]]
CASES = [(name, False) for name in STRATEGIES] + [(name, True) for name in MULTI_LABEL]
EXAMPLES = ROOT / "docs" / "examples"
SHORT = ("epochs=1", "backbone.width=8", "batch_size=64", "report=false")  # for the command


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def declaration(strategy):
    return FILES[strategy].get("strategy", FILES[strategy])


def slow_but(cases, *quick):
    """The cases of a matrix, of which `make test` runs only those that are named."""
    assert set(quick) <= set(cases)
    return [c if c in quick else pytest.param(c, marks=pytest.mark.slow) for c in cases]


def results(out="outputs"):
    return [json.loads(path.read_bytes()) for path in sorted(Path(out).glob("*/result.json"))]


@cache
def shipped(*overrides):
    return load_config(*overrides)


def experiment(strategy="er", multi_label=False, *overrides, stream=None, size=10, **settings):
    """A shipped strategy, with its default buffer and loss, on a toy stream."""
    dataset = "digits_mosaic" if multi_label else "digits_lt"
    config = shipped(f"strategy={strategy}", f"dataset={dataset}", *overrides)
    buffer = build(config, "buffer")
    buffer.size = buffer.size and size
    method = build(config, "strategy")
    typed = {override.partition("=")[0] for override in overrides}
    smaller = {k: v for k, v in method.when_checked.items() if f"strategy.{k}" not in typed}
    defaults = {"epochs": 2, "batch_size": 4, "lr": 0.05, "augmentation": "crop_flip"}
    return Experiment(
        stream=stream or (multi_label_stream() if multi_label else single_label_stream()),
        backbone=BackboneSpec("convnet", 8),
        strategy=replace(method, **smaller),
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


def mid_task(strategy, multi_label=False, *overrides, task=1, **settings):
    """A learner a few steps into a task, a batch, and the two draws that its next step makes."""
    learner = learner_in_task(experiment(strategy, multi_label, *overrides, **settings), task)
    for rows in list(learner.batches)[:3]:
        learner.training_step(rows)
    batch = Batch(learner.data.images[:4], learner.data[:4])
    with torch.random.fork_rng():
        draws = [learner.buffer.draw() for _ in range(2)] if learner.buffer else []
    return learner, batch, draws


def terms(learner, batch):
    return {name: loss.item() for name, loss in learner.strategy.losses(batch)[0].items()}


def classes(*batches):
    return torch.cat([batch.labels.values.argmax(1) for batch in batches])


def close_to(**expected):
    return pytest.approx({name: value.item() for name, value in expected.items()}, rel=1e-4)


def logged(folder, name):
    """The values of one name in a run's log, by task and epoch."""
    with Path(folder, "log.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"] == name]
    return {(int(row["task"]), int(row["epoch"])): float(row["value"]) for row in rows}


def outcome_of(module, capfd, *arguments):
    """Runs a command in this process."""
    return Outcome(module.main([*map(str, arguments)]), *capfd.readouterr())


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(textwrap.dedent(text))
