import gc
import weakref
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pytest
import torch
from toys import SHORT, Listener, experiment, learner_in_task, train

from rcl.base.errors import UserError
from rcl.models import network
from rcl.strategies.replay import Replay
from rcl.training.learner import Learner


@dataclass
class Greedy(Replay):
    def replay_losses(self):
        return {"replay": torch.empty(2**60 * (self.task > 0), dtype=torch.uint8).sum()}


@pytest.mark.parametrize(("trial", "steps"), [(("cuda",), 10), (("cpu",), 0)])
def test_running_out_of_memory_is_one_line_and_a_trial_tells_before_training(
    tmp_path, monkeypatch, trial, steps
):
    monkeypatch.setattr("rcl.training.experiment.TRIAL_DEVICES", trial)
    listener = Listener()
    with pytest.raises(UserError, match=r"^Out of memory\. Lower batch_size.*$"):
        train(replace(experiment("er"), strategy=Greedy()), tmp_path, listener)
    assert len(listener.steps) == steps


def test_the_trial_leaves_the_run_as_it_would_be(tmp_path, monkeypatch):
    without = train(experiment("pbr"), tmp_path / "a")
    monkeypatch.setattr("rcl.training.experiment.TRIAL_DEVICES", ("cpu",))
    assert train(experiment("pbr"), tmp_path / "b")["weights_sha256"] == without["weights_sha256"]


@contextmanager
def learners_alive(monkeypatch):
    """How many earlier ones there are as each learner is built, with no automatic collection."""
    learners, alive, build = [], [], Learner.__init__

    def note(self, *parts, **settings):
        alive.append(sum(learner() is not None for learner in learners))
        learners.append(weakref.ref(self))
        build(self, *parts, **settings)

    monkeypatch.setattr(Learner, "__init__", note)
    gc.disable()
    try:
        yield alive
    finally:
        gc.enable()


def test_no_job_of_a_sweep_keeps_an_earlier_ones_learner_alive(command, monkeypatch):
    with learners_alive(monkeypatch) as alive:
        command("-m", *SHORT, "lr=0.01,1e38,0.03")
    assert alive == [0, 0, 0]


def compiling(monkeypatch, backend):
    compile_with = torch.compile
    torch.compiler.reset()
    network.compiled_backbone.cache_clear()
    monkeypatch.setattr(torch, "compile", lambda *f, **o: compile_with(*f, backend=backend, **o))
    run = experiment("pbr")
    run.hardware.compile = True
    return run


def test_only_full_training_batches_are_compiled_each_size_once(monkeypatch):
    sizes = []

    def backend(graph, inputs):
        sizes.append(next(len(part) for part in inputs if part.shape[1:] == (1, 8, 8)))
        return graph.forward

    learner = learner_in_task(compiling(monkeypatch, backend), 2)
    assert sizes == [4, 8]
    assert learner.net.sha256() == learner_in_task(experiment("pbr"), 2).net.sha256()


def test_a_missing_compiler_is_one_line(tmp_path, monkeypatch):
    def backend(graph, inputs):
        raise OSError("No working C++ compiler found")

    with pytest.raises(UserError, match=r"^compile=true failed.*C\+\+.*Use compile=false\.$"):
        train(compiling(monkeypatch, backend), tmp_path)


def test_the_trials_learner_is_gone_before_the_real_one_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr("rcl.training.experiment.TRIAL_DEVICES", ("cpu",))
    with learners_alive(monkeypatch) as alive:
        train(experiment("pbr"), tmp_path)
    assert alive == [0, 0]
