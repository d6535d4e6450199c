"""Check rcl on a GPU, with no data download, and write what happened to one file."""

import argparse
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import yaml

from benchmarks import step_cost
from benchmarks.sides.ours import noise_stream
from rcl.command_line import exit_status
from rcl.config.build import build, experiment_on
from rcl.config.loading import load_config
from rcl.config.schema import CONF_FOLDER
from rcl.conformance.trial import Killed, Trial, final_state, rehearse, require
from rcl.data.imbalance import class_sizes
from rcl.errors import RclError
from rcl.files import write_json
from rcl.results.provenance import software
from rcl.results.watcher import Position, Watcher
from rcl.settings import HardwareSettings
from rcl.training.experiment import Experiment
from rcl.training.hardware import choose_hardware

REPORT_FORMAT = 1
DATASETS = {"single_label": "digits_lt", "multi_label": "digits_mosaic"}
EAGER = ("gem", "gss")  # these decide on the host
PAPER_RUN_SECONDS = 75  # a slower run is stopped, so that the check stays short


def toy(strategy: str, labels: str, device: str, *, graph: bool) -> Experiment:
    config = load_config(f"strategy={strategy}", f"dataset={DATASETS[labels]}")
    method, policy, loss = (build(config, group) for group in ("strategy", "buffer", "loss"))
    trial = Trial(strategy=method, policy=policy, loss=loss, multi_label=labels == "multi_label")
    optimizer: dict[str, Any] = {"optimizer": "adam", "lr": 0.003} if trial.multi_label else {}
    experiment = trial.experiment(epochs=3, batch_size=3, schedule="cosine", **optimizer)
    return replace(
        experiment, hardware=HardwareSettings(device=device, deterministic=True, graph=graph)
    )


def graph_equals_eager(strategy: str, labels: str, device: str) -> dict[str, Any]:
    tasks: list[Any] = []
    graphed = rehearse(
        toy(strategy, labels, device, graph=True), lambda at: tasks.append(at.graphed)
    )
    eager = rehearse(toy(strategy, labels, device, graph=False))
    obstacles = [task.obstacle or "it never settled" for task in tasks if not task.replay]
    require(strategy in EAGER or not obstacles, f"A step was not captured: {obstacles}.")
    torch.testing.assert_close(graphed.net.state_dict(), eager.net.state_dict())
    torch.testing.assert_close(graphed.buffer.state_dict(), eager.buffer.state_dict())
    return {"obstacles": obstacles, "bit_for_bit": graphed.net.sha256() == eager.net.sha256()}


def resume_is_exact(strategy: str, labels: str, device: str) -> dict[str, Any]:
    experiment = toy(strategy, labels, device, graph=True)
    experiment.settings.checkpoint_seconds = 0
    require(final_state(experiment, [7, 23]) == final_state(experiment), "The resumed run differs.")
    return {}


@dataclass
class Deadline(Watcher):
    end: float
    steps: int = 0

    def stepped(self, position: Position) -> None:
        self.steps = position.step
        if time.monotonic() > self.end:
            raise Killed


def paper_run(strategy: str, device: str, seconds: float) -> dict[str, Any]:
    """The paper protocol at ratio 0.01, on noise with CIFAR-10's shapes and counts."""
    config = load_config(
        "dataset=cifar10_lt", f"strategy={strategy}", f"device={device}", "graph=true"
    )
    classes = np.repeat(range(10), class_sizes(10, 5000, 0.01))
    images = np.random.default_rng(0).integers(256, size=(len(classes), 32, 32, 3), dtype=np.uint8)
    experiment = experiment_on(noise_stream(images, classes, tasks=5), config)
    deadline = Deadline(time.monotonic() + seconds)
    with TemporaryDirectory() as folder, suppress(Killed):
        return experiment.run(folder, watchers=[deadline])["cost"]
    return {"stopped_after_seconds": seconds, "steps": deadline.steps}


def checks(device: str) -> dict[str, Callable[[], Any]]:
    listed: dict[str, Callable[[], Any]] = {}
    for file in sorted(CONF_FOLDER.glob("strategy/*.yaml")):
        declared = yaml.safe_load(file.read_bytes())
        if not declared.get("traits", {}).get("steps", True):
            continue
        for labels in declared.get("supports", {}):
            check = partial(graph_equals_eager, file.stem, labels, device)
            listed[f"graph: {file.stem}, {labels}"] = check
    for strategy, labels in (
        ("derpp", "single_label"),
        ("pnn", "single_label"),
        ("rclp", "multi_label"),
    ):
        listed[f"resume: {strategy}, {labels}"] = partial(resume_is_exact, strategy, labels, device)
    for strategy in ("er", "rclp", "pbr"):
        listed[f"paper run: {strategy}"] = partial(paper_run, strategy, device, PAPER_RUN_SECONDS)
    listed["steps"] = partial(
        step_cost.measure, step_cost.STRATEGIES, [64], rounds=10, device=device
    )
    return listed


def carry_out(listed: dict[str, Callable[[], Any]], device: str, file: Path) -> None:
    """The file is written after each check, so a crash leaves what came before it."""
    hardware = choose_hardware(HardwareSettings(device=device)).describe()
    report: dict[str, Any] = {"environment": software() | hardware, "checks": {}}
    file.parent.mkdir(parents=True, exist_ok=True)
    for name, check in listed.items():
        start = time.monotonic()
        try:
            outcome = {"passed": True, "found": check()}
        except Exception:
            outcome = {"passed": False, "found": traceback.format_exc()}
        report["checks"][name] = outcome | {"seconds": time.monotonic() - start}
        print(f"{'ok' if outcome['passed'] else 'FAILED':8}{name}")
        write_json(report, file, REPORT_FORMAT)
    if failures := sum(not outcome["passed"] for outcome in report["checks"].values()):
        raise RclError(f"{failures} of {len(listed)} checks failed. {file} says why.")
    print(f"All checks passed. Keep {file}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--file", type=Path, default=Path("outputs/gpu-check.json"))
    options = parser.parse_args()
    carry_out(checks(options.device), options.device, options.file)


if __name__ == "__main__":
    sys.exit(exit_status(main))
