"""One side of a comparison, in a process of its own, which steps only when it is its turn."""

import json
import os
import sys
import time
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import torch
from numpy.typing import NDArray

from rcl.base.settings import HardwareSettings
from rcl.training.device.hardware import choose_hardware

BATCH_SIZE = 32
BUFFER_SIZE = 200
CLASSES = 10
WARM_UP_STEPS = 5  # in the second task, enough to capture a graph
MEAN, STD = (0.5,) * 3, (0.25,) * 3


@dataclass(frozen=True, kw_only=True)
class Case:
    side: str  # a module in benchmarks/sides
    strategy: str
    width: int
    rounds: int
    steps_a_round: int
    device: str
    threads: int | None
    precision: str = "auto"
    graph: bool = False
    compile: bool = False

    def images(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Noise of CIFAR's size: a first task that fills the buffer, then the one that is timed."""
        timed = (WARM_UP_STEPS + self.rounds * self.steps_a_round + 2) * BATCH_SIZE
        classes = np.concatenate([np.arange(7 * BATCH_SIZE) % 5, 5 + np.arange(timed) % 5])
        shape = (len(classes), 32, 32, 3)
        return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), classes


class Turns:
    """A side calls `stepped` after each step of its second task. All between two calls counts."""

    def __init__(self, case: Case) -> None:
        self.case, self.steps, self.started = case, -WARM_UP_STEPS, time.perf_counter()
        settings = HardwareSettings(
            device=case.device, precision=case.precision, threads=case.threads
        )
        self.hardware = choose_hardware(settings)
        self.answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the sides' own displays

    def stepped(self) -> None:
        """The first answer is the time that it took to warm up."""
        self.steps += 1
        if self.steps < 0 or self.steps % self.case.steps_a_round:
            return
        self.hardware.synchronize()
        seconds = time.perf_counter() - self.started
        print(json.dumps([seconds, self.hardware.peak_memory_bytes()]), file=self.answers)
        if not sys.stdin.readline():
            sys.exit()
        self.started = time.perf_counter()


def main() -> None:
    case = Case(**json.loads(sys.argv[1]))
    side = import_module(f"benchmarks.sides.{case.side}")
    turns = Turns(case)
    torch.manual_seed(0)
    with turns.hardware.configured():
        side.train(case, turns)


if __name__ == "__main__":
    main()
