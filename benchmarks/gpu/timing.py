"""Time on a real GPU: whole runs at the paper protocol, and steps on mapped images."""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.gpu.own_images import nothing_fits
from benchmarks.gpu.workloads import in_second_task, large_images, small_images
from benchmarks.sides.ours import noise_stream
from rcl.config.build import experiment_on
from rcl.config.loading import load_config
from rcl.conformance.trial import Killed
from rcl.data.task_split import class_sizes
from rcl.record.watcher import Position, Watcher

PAPER_RUN_SECONDS = 75  # a slower run is stopped, so that the check stays short
TIMED_STEPS = 50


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
    chosen = (f"strategy={strategy}", f"device={device}", "graph=true")
    config = load_config("dataset=cifar10_lt", *chosen)
    classes = np.repeat(range(10), class_sizes(10, 5000, 0.01))
    images = np.random.default_rng(0).integers(256, size=(len(classes), 32, 32, 3), dtype=np.uint8)
    experiment = experiment_on(noise_stream(images, classes, tasks=5), config)
    deadline = Deadline(time.monotonic() + seconds)
    with TemporaryDirectory() as folder, suppress(Killed):
        return experiment.run(folder, watchers=[deadline])["cost"]
    return {"stopped_after_seconds": seconds, "steps": deadline.steps}


def mapped_steps_never_wait(device: str) -> dict[str, Any]:
    """torch raises at any call that would wait for the GPU."""

    def step_seconds() -> float:
        with in_second_task(large_images(device, TIMED_STEPS)) as (learner, batches):
            learner.hardware.synchronize()
            start = time.perf_counter()
            torch.cuda.set_sync_debug_mode("error")
            try:
                for rows in islice(batches, TIMED_STEPS):
                    learner.training_step(rows)
            finally:
                torch.cuda.set_sync_debug_mode("default")
            learner.hardware.synchronize()
            return (time.perf_counter() - start) / TIMED_STEPS

    loaded = step_seconds()
    with nothing_fits():
        return {"loaded_step_seconds": loaded, "mapped_step_seconds": step_seconds()}


def kernels_per_step(overrides: tuple[str, ...], device: str) -> dict[str, Any]:
    """What the GPU itself runs in an eager step. One operator call may launch several kernels."""
    with in_second_task(small_images(device, *overrides, "graph=false")) as (learner, batches):
        rows = next(batches)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            learner.training_step(rows)
            learner.hardware.synchronize()
    kernels = [event for event in profile.events() if event.device_type.name == "CUDA"]
    return {"kernels": len(kernels), "seconds": sum(k.device_time for k in kernels) / 1e6}
