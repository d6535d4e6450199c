import random
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from toys import FIELD, SUPPORTS, TRANSFORMER

from rcl.buffers.balanced import TaskBalanced
from rcl.buffers.reservoir import Reservoir
from rcl.check import main
from rcl.conformance.suite import run_checks
from rcl.conformance.trial import Trial
from rcl.data.examples import Batch
from rcl.losses.classification import BinaryCrossEntropy, CrossEntropy
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import PlainSteps
from rcl.strategies.replay import Replay
from rcl.strategies.stage import Stage


@pytest.mark.parametrize("strategy", SUPPORTS)
def test_every_shipped_strategy_passes(strategy, capsys):
    status = main([f"strategy={strategy}"])
    out = capsys.readouterr().out
    assert status == 0, out
    assert out.count(" stream\n") == len(SUPPORTS[strategy])
    assert out.count("  ok  ") >= 7 * len(SUPPORTS[strategy])


@pytest.mark.parametrize("strategy", [*FIELD, *TRANSFORMER, "lucir_lws", "air", "l3a"])
def test_every_method_of_the_field_passes_and_predicts_as_it_scored(strategy, capsys):
    status = main([f"strategy={strategy}"])
    out = capsys.readouterr().out
    assert status == 0, out
    assert "ok      the saved model is the scored one" in out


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


@pytest.mark.parametrize("broken", FAULTS)
def test_each_fault_fails_its_own_check_and_no_other(broken):
    multi_label = broken is Peeks
    trial = Trial(
        strategy=broken(),
        policy=TaskBalanced() if multi_label else Reservoir(once=False),
        loss=BinaryCrossEntropy() if multi_label else CrossEntropy(),
        multi_label=multi_label,
    )
    failed = {out.check: str(out) for out in run_checks(trial) if out.verdict == "FAILED"}
    check, words = FAULTS[broken]
    if broken is PredictsInTrainingMode:  # which no saved model does
        del failed["the_saved_model_is_the_scored_one"]
    assert list(failed) == [check] * bool(check)
    assert not check or (words in failed[check] and "\n" not in failed[check])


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
