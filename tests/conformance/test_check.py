import random
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from toys import FILES, declaration, slow_but

from rcl.buffers.balanced import TaskBalanced
from rcl.buffers.reservoir import Reservoir
from rcl.check import main
from rcl.conformance import first_task, method, suite
from rcl.conformance.suite import run_checks
from rcl.conformance.trial import Trial
from rcl.data.examples import Batch
from rcl.losses.classification import BinaryCrossEntropy, CrossEntropy
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import PlainSteps
from rcl.strategies.replay import Replay
from rcl.strategies.stage import Stage

# Each file with a class of its own, and a method with its second stage.
METHODS = [*(name for name in FILES if "_target_" in declaration(name)), "lucir_lws"]
# The checks that most faults of a method fail, at a third of the cost of all.
CORE_CHECKS = (
    method.every_loss_term_has_a_gradient,
    method.the_saved_model_is_the_scored_one,
    first_task.a_plain_first_task_is_plain,
)


def checked(strategy, capsys):
    """The number of label types, and the command's output."""
    small = ["backbone=convnet"] if strategy in ("bda", "blp_pretrained") else []
    status, out = main([f"strategy={strategy}", *small]), capsys.readouterr().out
    assert status == 0, out
    assert "backbone=vit" not in out or "test_vit in its place" in out
    declared = declaration(strategy).get("supports", {"single_label": True})
    streams = len([buffers for buffers in declared.values() if buffers])
    assert out.count(" stream\n") == streams
    if strategy != "pnn":
        assert out.count("ok      the saved model is the scored one") == streams
    return streams, out


@pytest.mark.parametrize("strategy", slow_but(METHODS, "rclp"))
def test_every_shipped_strategy_passes(strategy, capsys):
    streams, out = checked(strategy, capsys)
    assert out.count("  ok  ") >= 7 * streams


@pytest.mark.parametrize("strategy", METHODS)
def test_every_shipped_strategy_passes_the_core_checks(strategy, capsys, monkeypatch):
    monkeypatch.setattr(suite, "CHECKS", CORE_CHECKS)
    checked(strategy, capsys)


@dataclass
class Sound(Replay):
    def replay_losses(self):
        return {"replay": self.replayed(self.buffer.draw())}

    def replayed(self, batch):
        return self.criterion(self.net(batch.images).logits, batch.labels)


class Detached(Sound):
    def replay_losses(self):
        return super().replay_losses() | {"idle": self.replayed(self.buffer.draw()).detach()}


class LiveTeacher(Sound):
    def setup(self):
        self.teacher = frozen_copy(self.net).train()

    def replayed(self, batch):
        return (self.net(batch.images).logits - self.teacher(batch.images).logits).square().mean()


class DropsTheLastBatch(Sound):
    def training_data(self, data):
        return data[: len(data) // 4 * 4]


class OverflowsInBf16(Sound):
    def replayed(self, batch):
        middle = self.net(batch.images).middle
        return super().replayed(batch) / ((middle.new_ones(()) + 0.001) - 1) / 1000


class StoresAugmented(Sound):
    def after_step(self, batch, outputs):
        super().after_step(Batch(batch.images, replace(batch.source, images=batch.images)), outputs)


class NeverReplays(Sound):
    def replay_losses(self):
        return {}


class DrawsEmptySlots(Sound):
    def replay_losses(self):
        slots = self.buffer[torch.randint(self.buffer.capacity, [4])]
        return {"replay": self.replayed(Batch(slots.images, slots))}


class WalksTheWholeBuffer(Sound):
    def step(self, batch):
        for _ in range(len(self.buffer) // 8):
            self.apply(self.gradient(self.replay_losses()))
        return super().step(batch)


class UsesPythonsRandom(Sound):
    def replayed(self, batch):
        return random.random() * super().replayed(batch)


@dataclass
class CountsInAField(Sound):
    calls: int = 0

    def replayed(self, batch):
        self.calls += 1
        return super().replayed(batch) / self.calls


class PredictsInTrainingMode(Sound):
    def predict(self, images, task=None):
        return self.net(images).logits


class Peeks(Sound):
    def attach(self, context):
        self.truth = context.stream.train.labels
        super().attach(context)

    def training_data(self, data):
        return replace(data, labels=self.truth[data.ids])


class ScalesItsScores(Sound):
    def predict(self, images, task=None):
        return self.net.score(images) * torch.linspace(1, 1.1, len(self.seen))


class FreezesWeightsOnly(Sound):
    def start_task(self, data):
        self.net.backbone.requires_grad_(self.task == 0)


class ClaimsToBePlain(Sound):
    def plain_first_task(self):
        return PlainSteps(only_seen=True)


class ClaimsAnotherTerm(Sound):
    def plain_first_task(self):
        return PlainSteps("classification")


@dataclass
class ClaimsALaterWeight(Sound):
    weight: float = 1.0
    later_settings = ("weight",)

    def replayed(self, batch):
        return self.weight * super().replayed(batch)


class ChoosesByTheLiveNetwork(Sound):
    def task_stages(self, data):
        def hardest(data):
            return data[self.net.score(data.images).amax(1).argsort()[:12]]

        return [Stage(), Stage("hard", data=hardest)]


class NamesItsHead(Sound):
    def head(self):
        return "cosine"


FAULTS = {
    ScalesItsScores: ("the_saved_model_is_the_scored_one", "net.add"),
    FreezesWeightsOnly: ("frozen_networks_stay_in_eval_mode", "backbone.freeze()"),
    ClaimsToBePlain: ("a_plain_first_task_is_plain", "the seen classes"),
    ClaimsAnotherTerm: ("a_plain_first_task_is_plain", "logs stream"),
    ClaimsALaterWeight: ("later_settings_leave_the_first_task_alone", "'weight' changes"),
    ChoosesByTheLiveNetwork: ("a_killed_run_resumes_exactly", "stage's data"),
    NamesItsHead: ("it_trains", "HeadSpec('cosine'"),
    Sound: (None, None),
    Detached: ("every_loss_term_has_a_gradient", "'idle'"),
    LiveTeacher: ("frozen_networks_stay_in_eval_mode", "frozen_copy"),
    DropsTheLastBatch: ("tiny_tasks_train", "no step"),
    OverflowsInBf16: ("losses_are_finite_in_bf16", "not finite"),
    StoresAugmented: ("stored_images_are_the_sources", "batch.source"),
    NeverReplays: ("stored_images_reach_the_update", "never replayed"),
    DrawsEmptySlots: ("empty_slots_are_never_read", "buffer.draw"),
    WalksTheWholeBuffer: ("buffer_size_leaves_the_steps_alone", "more updates"),
    UsesPythonsRandom: ("a_seed_repeats", "from torch"),
    CountsInAField: ("a_killed_run_resumes_exactly", "dataclass"),
    PredictsInTrainingMode: ("evaluation_leaves_training_alone", "eval mode"),
    Peeks: ("hidden_labels_stay_hidden", "hidden labels"),
}


def trial_of(broken):
    multi_label = broken is Peeks
    return Trial(
        strategy=broken(),
        policy=TaskBalanced() if multi_label else Reservoir(once=False),
        loss=BinaryCrossEntropy() if multi_label else CrossEntropy(),
        multi_label=multi_label,
    )


@pytest.mark.parametrize("broken", [broken for broken in FAULTS if broken is not Sound])
def test_each_fault_fails_its_own_check(broken):
    name, words = FAULTS[broken]
    (check,) = (check for check in suite.CHECKS if check.__name__ == name)
    outcome = suite.outcome_of(check, trial_of(broken))
    assert outcome.verdict == "FAILED"
    assert words in str(outcome)
    assert "\n" not in str(outcome)


@pytest.mark.parametrize("broken", slow_but(FAULTS, Sound))
def test_each_fault_fails_no_other_check(broken):
    failed = {
        out.check: str(out) for out in run_checks(trial_of(broken)) if out.verdict == "FAILED"
    }
    check, _ = FAULTS[broken]
    if broken is PredictsInTrainingMode:  # which no saved model does
        del failed["the_saved_model_is_the_scored_one"]
    assert list(failed) == ([check] if check else [])


def test_a_crash_in_a_users_file_is_a_line_with_its_place(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    source = """\
        from rcl.strategies.base import Strategy
        class Crashing(Strategy):
            def losses(self, batch):
                return self.net(batch.images[0])
    """
    (tmp_path / "crashing.py").write_text(textwrap.dedent(source))
    Path(tmp_path, "strategy").mkdir()
    Path(tmp_path, "strategy/mine.yaml").write_text(
        "_target_: crashing.Crashing\nsupports: {single_label: [none]}"
    )
    assert main(["strategy=mine", "--config-dir", str(tmp_path)]) == 1
    out, err = capsys.readouterr()
    assert "RuntimeError at crashing.py:4" in out
    assert err == "1 check failed.\n"


@pytest.mark.parametrize(
    ("argument", "remedy"),
    [("strategy=gme", "gem"), ("lr=1", "no effect"), ("buffer.size=4", "no effect")],
)
def test_a_mistake_is_one_line(capsys, argument, remedy):
    assert main([argument]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert remedy in line
