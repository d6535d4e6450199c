import random
from dataclasses import dataclass, replace

import pytest
import recorded_graph
import torch
from toys import CASES, Crash, CrashAt, Listener, experiment, fingerprint, train

from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import plain, rehearse
from rcl.strategies.base import Strategy
from rcl.training.device import graph

EAGER = {"gem": "gem.py", "gss": "storage.py"}


@pytest.fixture(autouse=True)
def graphs_on_the_cpu(monkeypatch):
    monkeypatch.setitem(graph.CAPTURES, "cpu", recorded_graph.capture)


def toy(strategy, multi_label=False, *overrides, graphed=True):
    """Every task has several full batches and a partial one, under a rate that changes."""
    stream = None if multi_label else single_label_stream([(9, 8), (7, 6), (7, 7)])
    optimizer = {"optimizer": "adam", "lr": 0.01} if multi_label else {"momentum": 0.9}
    if strategy == "blp":
        optimizer = {"optimizer": "muon", "lr": 0.01}
    run = experiment(
        strategy, multi_label, *overrides, stream=stream, schedule="cosine", **optimizer
    )
    run.settings.batch_size -= multi_label
    run.hardware.graph = graphed
    return run


def state(learner):
    parts = (learner.net, learner.buffer, learner.strategy, learner.policy)
    return plain([*(part.state_dict() for part in parts), learner.meter.totals])


@pytest.mark.parametrize(
    "case",
    [
        *CASES,
        ("er", False, "loss=logit_adjusted", "buffer=ring"),
        ("derpp", False, "strategy.one_draw=true"),
        ("er", False, "loss=focal", "buffer=herding"),
        ("er", True, "loss=asymmetric", "buffer=reservoir"),
    ],
)
def test_each_tasks_step_is_captured_and_replays_to_the_eager_runs_state(case):
    tasks = []
    replayed = rehearse(toy(*case), lambda learner: tasks.append(learner.graphed))
    assert state(replayed) == state(rehearse(toy(*case, graphed=False)))
    if case[0] in EAGER:
        assert EAGER[case[0]] in tasks[-1].obstacle
    else:
        assert [task.obstacle for task in tasks] == [None] * len(tasks)
        assert all(task.replay for task in tasks)


def test_a_graphed_run_resumes_exactly_and_records_its_replays(tmp_path):
    run = toy("derpp")
    run.settings.checkpoint_seconds = 0
    with pytest.raises(Crash):
        train(run, tmp_path / "broken", CrashAt(7))
    resumed, eager = (
        train(run, tmp_path / "broken"),
        train(toy("derpp", graphed=False), tmp_path / "e"),
    )
    assert fingerprint(tmp_path / "broken") == fingerprint(tmp_path / "e")
    assert (resumed["environment"]["graph"], eager["environment"]["graph"]) == (True, False)
    assert (
        0 == eager["cost"]["graph_steps"] < resumed["cost"]["graph_steps"] < eager["cost"]["steps"]
    )


@dataclass
class Scaled(Strategy):
    def setup(self):
        self.count, self.total = 0, torch.ones(())

    def losses(self, batch):
        losses, outputs = super().losses(batch)
        return {"stream": self.scale(outputs.logits) * losses["stream"]}, outputs


class Item(Scaled):
    def scale(self, logits):
        return logits.sigmoid().mean().item()


class Listed(Scaled):
    def scale(self, logits):
        return logits.sigmoid().tolist()[0][0]


class Masked(Scaled):
    def scale(self, logits):
        return logits[logits > -99].sigmoid().mean()


class FromTheHost(Scaled):
    def scale(self, logits):
        return torch.tensor(0.5)


class Counting(Scaled):
    def scale(self, logits):
        self.count += 1
        return 1 if self.count < 9 else 0.5


class Rebinding(Scaled):
    def scale(self, logits):
        self.total = self.total * 0.99
        return self.total


class Tossing(Scaled):
    def scale(self, logits):
        random.random()
        return 1


@dataclass
class Decaying(Scaled):
    weight: float = 1.0

    def scale(self, logits):
        self.weight *= 0.99
        return self.weight


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        (Item, "test_graph.py:"),
        (Listed, "calls tolist()"),
        (Masked, "calls index"),
        (FromTheHost, "calls tensor()"),
        (Counting, "Counting.count changes"),
        (Rebinding, "Rebinding.total changes"),
        (Tossing, "Python's random state"),
        (Decaying, "given to mul changes"),
    ],
)
def test_a_step_that_cannot_be_replayed_runs_eagerly_with_one_line(tmp_path, strategy, reason):
    listener, run = Listener(), replace(toy("finetune"), strategy=strategy())
    result = train(run, tmp_path, listener)
    (line,) = listener.lines
    assert reason in line
    assert result["cost"]["graph_steps"] == 0
    run.hardware.graph = False
    assert rehearse(run).net.sha256() == result["weights_sha256"]


def failing(step):
    step()
    raise RuntimeError("operation not permitted when stream is capturing\nmore")


@pytest.mark.parametrize(
    ("capture", "reason"),
    [
        (failing, "capturing it failed (operation not permitted when stream is capturing)."),
        (lambda step: lambda: None, "left the weights unlike"),
        (lambda step: lambda: (torch.rand(1), step()), "unlike the eager step"),
        (None, "the device is cpu"),
    ],
)
def test_a_graph_that_fails_or_differs_is_dropped_and_costs_nothing(
    tmp_path, monkeypatch, capture, reason
):
    monkeypatch.setitem(graph.CAPTURES, "cpu", capture)
    listener = Listener()
    result = train(toy("er"), tmp_path, listener)
    assert reason in listener.lines[0]
    assert result["weights_sha256"] == rehearse(toy("er", graphed=False)).net.sha256()
