"""Every shipped strategy on a toy stream: as a graph, eagerly, and resumed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf

from rcl.base.settings import HardwareSettings
from rcl.check import trial_of
from rcl.config.build import build_experiment
from rcl.config.catalog import Catalog
from rcl.config.loading import load_config
from rcl.conformance.trial import SMALL_BACKBONE, final_state, rehearse, require
from rcl.training.experiment import Experiment

DATASETS = {"single_label": "digits_lt", "multi_label": "digits_mosaic"}
EAGER = ("gem", "gss")  # these decide on the host
# For a graph in every task.
ENOUGH_STEPS = {name: ["strategy.later_epochs_share=1"] for name in ("blp_many", "blp_turns")}
LEARNED = 0.6  # Class-IL on digits_lt, where forgetting all but the last task gives 0.2


@cache
def declarations() -> dict[str, DictConfig]:
    """Composed, so that a preset or an ablation has what it inherits."""
    catalog = Catalog.open()
    names = catalog.loader.get_group_options("strategy")
    return {name: catalog.chosen({"strategy": name}).strategy for name in names}


def shipped(*, with_steps: bool = False) -> Iterator[tuple[str, str]]:
    """Each strategy, with each label type that it supports."""
    for name, declared in declarations().items():
        if OmegaConf.select(declared, "traits.steps", default=True) or not with_steps:
            yield from ((name, labels) for labels in DATASETS if declared.supports.get(labels))


def toy(strategy: str, labels: str, device: str, *, graph: bool) -> Experiment:
    chosen = (f"strategy={strategy}", f"dataset={DATASETS[labels]}")
    config = load_config(*chosen, *ENOUGH_STEPS.get(strategy, ()))
    trial = trial_of(config, [], multi_label=labels == "multi_label")
    if not config["backbone"]["name"].startswith("vit_b16"):
        trial.backbone = SMALL_BACKBONE
    optimizer: dict[str, Any] = {}
    if config["optimizer"] != "sgd":
        optimizer = {"optimizer": config["optimizer"], "lr": 0.003}
    experiment = trial.experiment(epochs=3, batch_size=3, schedule="cosine", **optimizer)
    return replace(
        experiment, hardware=HardwareSettings(device=device, deterministic=True, graph=graph)
    )


def graph_equals_eager(strategy: str, labels: str, device: str) -> dict[str, Any]:
    return same_with_graph(toy(strategy, labels, device, graph=True), strategy not in EAGER)


def same_with_graph(experiment: Experiment, capturable: bool = True) -> dict[str, Any]:
    tasks: list[Any] = []
    graphed = rehearse(
        experiment, lambda learner: tasks.extend([learner.graphed] * bool(learner.batches))
    )
    eager = rehearse(replace(experiment, hardware=replace(experiment.hardware, graph=False)))
    obstacles = [task.obstacle or "it never settled" for task in tasks if not task.replay]
    require(not (capturable and obstacles), f"A step was not captured: {obstacles}.")
    torch.testing.assert_close(graphed.net.state_dict(), eager.net.state_dict())
    torch.testing.assert_close(graphed.buffer.state_dict(), eager.buffer.state_dict())
    return {"obstacles": obstacles, "bit_for_bit": graphed.net.sha256() == eager.net.sha256()}


def resume_is_exact(strategy: str, labels: str, device: str) -> dict[str, Any]:
    experiment = toy(strategy, labels, device, graph=True)
    experiment.settings.checkpoint_seconds = 0
    require(final_state(experiment, [7, 23]) == final_state(experiment), "The resumed run differs.")
    return {}


def runs_by_default(strategy: str, labels: str, device: str) -> dict[str, Any]:
    """A whole run with no hardware setting, so with the fastest kernels and not repeatable."""
    experiment = toy(strategy, labels, device, graph=False)
    experiment.hardware = HardwareSettings(device=device)
    with TemporaryDirectory() as folder:
        cost = experiment.run(folder, watchers=[])["cost"]
    require(not cost["graph_steps"], "A step was replayed as a graph, which was not asked for.")
    return {key: cost[key] for key in ("steps", "graph_steps")}


def learns_digits(device: str, *overrides: str) -> dict[str, Any]:
    config = load_config("dataset=digits_lt", f"device={device}", *overrides)
    with TemporaryDirectory() as folder:
        result = build_experiment(config).run(folder, watchers=[])
    score, graphed = result["summary"]["class_il"], result["environment"]["graph"]
    require(score > LEARNED, f"Class-IL is only {score:.1%}.")
    require(graphed == config["graph"], f"environment.graph is {graphed}.")
    return {"class_il": score, "seconds": result["cost"]["total_seconds"]}
