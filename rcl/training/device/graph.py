"""Run a task's full steps as one CUDA graph, once they have shown that they repeat."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from rcl.base.errors import first_line
from rcl.base.state import leaves
from rcl.buffers.policy import Policy
from rcl.buffers.storage import Buffer
from rcl.models.network import Network
from rcl.strategies.base import Strategy
from rcl.training.batches import Batches
from rcl.training.device.cuda_capture import Step, capture_on_cuda
from rcl.training.device.generators import generator_states, restore_generators
from rcl.training.device.hardware import Hardware
from rcl.training.device.step_trace import StepTrace, trace_step
from rcl.training.loss_meter import LossMeter

SETTLING_STEPS = 5  # the first steps make the optimiser's and the loss meter's tensors
TOLERANCE = 0.1  # of a step's own change. A GPU's sums come in no fixed order

CAPTURES: dict[str, Callable[[Step], Step]] = {"cuda": capture_on_cuda}


class Stepper(Protocol):
    """The part of the learner that a step reads and changes."""

    hardware: Hardware
    net: Network
    buffer: Buffer
    strategy: Strategy
    policy: Policy
    batches: Batches
    optimizer: torch.optim.Optimizer
    meter: LossMeter

    def learn(self, rows: Tensor, pixels: Tensor | None = None) -> None: ...


class GraphedSteps:
    """One task's steps. They are eager and traced until two in a row are alike, then replayed."""

    def __init__(self, learner: Stepper) -> None:
        self.learner, device = learner, learner.hardware.device
        self.rows = torch.zeros(
            learner.batches.settings.batch_size, dtype=torch.int64, device=device
        )
        self.pixels: Tensor | None = None  # where the graph finds a batch of mapped images
        self.capture = CAPTURES.get(device.type)
        self.obstacle = None if self.capture else f"the device is {device.type}, and not CUDA"
        self.replay: Step | None = None
        self.replayed = False  # whether the latest step was
        self._last: StepTrace | None = None
        self._unlike_steps = 0

    def __call__(self, rows: Tensor, pixels: Tensor | None = None) -> None:
        self.replayed = False
        if self.obstacle or len(rows) < len(self.rows):  # padding would corrupt BatchNorm
            self.learner.learn(rows, pixels)
            return
        self.rows.copy_(rows)
        if pixels is not None:
            self.pixels = pixels.clone() if self.pixels is None else self.pixels.copy_(pixels)
        if self.replay:
            self.replay()
            self.replayed = True
        elif self._traced_step_repeats():
            try:
                self._capture()
            except RuntimeError as error:  # ending a broken capture raises over the first error
                self.obstacle = f"capturing it failed ({first_line(error.__context__ or error)})"

    def _eager(self) -> None:
        self.learner.learn(self.rows, self.pixels)

    def _traced_step_repeats(self) -> bool:
        learner = self.learner
        drawable, before = learner.buffer.drawable, host_state(learner)
        with learner.net.uncompiled():
            trace = trace_step(self._eager)
        last, self._last, self.obstacle = self._last, trace, trace.host_read
        if self.obstacle or last is None or learner.buffer.drawable != drawable:
            return False
        after = host_state(learner)
        changed = [name for name in after if after[name] != before.get(name)]
        change = f"{changed[0]} changes outside the device" if changed else trace.difference(last)
        self._unlike_steps += bool(change)
        if self._unlike_steps >= SETTLING_STEPS:
            self.obstacle = change
        return not change

    def _capture(self) -> None:
        """Keep the graph only if it does what the eager step does. Nothing is left changed."""
        assert self.capture is not None
        self._last, state = None, device_state(self.learner)
        with self._undone(state) as before:
            self._eager()
            expected = copied(state)
        with self._undone(state):
            replay = self.capture(self._eager)
        with self._undone(state):
            replay()
            wrong = [name for name in state if not agree(state[name], expected[name], before[name])]
        if wrong:
            self.obstacle = f"its graph left the {wrong[0]} unlike the eager step"
        else:
            self.replay = replay

    @contextmanager
    def _undone(self, state: dict[str, list[Tensor]]) -> Iterator[dict[str, list[Tensor]]]:
        device = self.learner.hardware.device
        saved, generators = copied(state), generator_states(device)
        try:
            yield saved
        finally:
            for name, tensors in state.items():
                for tensor, value in zip(tensors, saved[name], strict=True):
                    tensor.copy_(value)
            restore_generators(generators, device)


def host_state(learner: Stepper) -> dict[str, Any]:
    """All that a replay would freeze: Python values, and where each state tensor lies."""
    state: dict[str, Any] = {
        f"{type(part).__name__}.{name}": [
            leaf.data_ptr() if isinstance(leaf, Tensor) else leaf for leaf in leaves(value)
        ]
        for part in (learner.strategy, learner.policy)
        for name, value in part.state_dict().items()
    }
    state["Python's random state"] = random.getstate()
    state["NumPy's random state"] = pickle.dumps(np.random.get_state())
    if learner.hardware.device.type != "cpu":
        state["the CPU's random state"] = torch.get_rng_state().tolist()
    return state


def device_state(learner: Stepper) -> dict[str, list[Tensor]]:
    """Every tensor that a step may change, but for the buffer's spare slot."""
    buffer = learner.buffer
    parts = {
        "weights": list(learner.net.parameters()),
        "BatchNorm statistics": list(learner.net.buffers()),
        "optimiser": learner.optimizer.state_dict()["state"],
        "buffer": [buffer.count, *(column[:-1] for column in buffer.columns.values())],
        "strategy's state": [learner.strategy.state_dict(), learner.policy.state_dict()],
        "losses": learner.meter.totals,
    }
    return {
        name: [leaf.detach() for leaf in leaves(part) if isinstance(leaf, Tensor)]
        for name, part in parts.items()
    }


def copied(state: dict[str, list[Tensor]]) -> dict[str, list[Tensor]]:
    return {name: [tensor.clone() for tensor in tensors] for name, tensors in state.items()}


def agree(actual: list[Tensor], expected: list[Tensor], before: list[Tensor]) -> bool:
    error = change = 0.0
    for got, wanted, start in zip(actual, expected, before, strict=True):
        if got.is_floating_point():
            error += float((got - wanted).square().sum())
            change += float((wanted - start).square().sum())
        elif not got.equal(wanted):
            return False
    return error <= TOLERANCE**2 * change
