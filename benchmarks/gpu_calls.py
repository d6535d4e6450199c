"""Count operator calls and waits for the host, under a CUDA simulator that runs on the CPU.

python -m benchmarks.gpu_calls
"""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from rich.console import Console
from rich.table import Table

from benchmarks.gpu.own_images import nothing_fits
from benchmarks.gpu.workloads import COUNTED_STEPS, in_second_task, large_images, small_images
from rcl.buffers.herding import herd
from rcl.training.evaluation import evaluate

# Neither the width nor the batch size changes a count, and the simulator's bf16 may be emulated.
SMALL = ("batch_size=2", "graph=false")
NARROW = (*SMALL, "backbone.width=8")


class Count(NamedTuple):
    calls: int
    waits: dict[str, int]  # by line of code and cause


def counted(simulator: Any, work: Callable[[], object]) -> Count:
    simulator.launches.clear()
    simulator.waits.clear()
    work()
    return Count(simulator.launches.total(), dict(simulator.waits))


def step(simulator: Any, name: str) -> Count:
    with in_second_task(small_images("cuda", *COUNTED_STEPS[name], *NARROW)) as (learner, batches):
        return counted(simulator, lambda: learner.training_step(next(batches)))


def mapped_step(simulator: Any) -> Count:
    experiment = large_images("cuda", 1, *SMALL, "precision=fp32")
    with nothing_fits(), in_second_task(experiment) as (learner, batches):
        return counted(simulator, lambda: learner.training_step(next(batches)))


def herding(simulator: Any, exemplars: int) -> Count:
    features = torch.randn(500, 64, device="cuda")
    return counted(simulator, lambda: herd(features, exemplars))


def second_evaluation(simulator: Any) -> Count:
    with in_second_task(small_images("cuda", "strategy=er", *NARROW)) as (learner, _):
        evaluate(learner, 0)
        return counted(simulator, lambda: evaluate(learner, 1))


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "simulated"))
    simulator = import_module("simulated_cuda")
    counts = {f"A step of {name}": step(simulator, name) for name in COUNTED_STEPS}
    counts["A step on mapped images, not pinned"] = mapped_step(simulator)
    counts |= {f"Herding {count} exemplars": herding(simulator, count) for count in (10, 100)}
    counts["A second evaluation"] = second_evaluation(simulator)
    table = Table("ResNet-18", "Operator calls", "Waits for the host", box=None)
    for name, (calls, waits) in counts.items():
        places = "\n".join(f"{count} at {place}" for place, count in waits.items())
        table.add_row(name, str(calls), places or "0")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
