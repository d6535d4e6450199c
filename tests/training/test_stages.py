from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import experiment, logged, train

from rcl.base.errors import UserError
from rcl.base.settings import FirstTask
from rcl.conformance.trial import final_state
from rcl.data.samplers import ClassBalancedSampler
from rcl.strategies.er import ExperienceReplay
from rcl.strategies.stage import Stage


@dataclass
class TwoStages(ExperienceReplay):
    def setup(self):
        self.events = []

    def task_stages(self, data):
        head = Stage(
            "head",
            data=lambda data: data[:6],
            sampler=ClassBalancedSampler(),
            parameters=self.net.head.parameters,
            losses=self.head_losses,
            settings={"epochs": 3, "lr": 0.5, "batch_size": 2, "schedule": "linear"},
            eval_mode=True,
            start=lambda: self.note("start"),
            end=lambda: self.note("end"),
        )
        return [Stage(), head]

    def note(self, event):
        state = torch.cat([t.flatten() for t in self.net.backbone.state_dict().values()])
        self.events.append((event, state.sum().item(), int(self.policy.offers), self.settings.lr))

    def head_losses(self, batch):
        return {"fit": self.criterion(self.net(batch.images).logits, batch.labels)}

    def end_task(self, data):
        self.events.append(("task", len(data), self.net.thresholds.tolist(), self.settings.lr))
        super().end_task(data)


def staged(multi_label=False, **settings):
    run = experiment("er", multi_label, "buffer=reservoir", **settings)
    return replace(run, strategy=TwoStages("masked"))


def test_a_stage_has_its_own_data_parameters_settings_and_log(tmp_path):
    assert train(staged(), tmp_path)["cost"]["steps"] == 2 * (5 + 3 + 2) + 3 * 3 * 3
    start, end, task = torch.load(tmp_path / "strategy.pt")["strategy"]["events"][:3]
    assert (start[0], end[0], start[1:]) == ("start", "end", end[1:])
    assert (start[3], task[1], task[3]) == (0.5, 17, 0.05)
    rates = [logged(tmp_path, "lr/head")[2, epoch] for epoch in (1, 2, 3)]
    assert rates == pytest.approx([0.5 * 7 / 9, 0.5 * 4 / 9, 0.5 / 9])
    assert (len(logged(tmp_path, "loss/head/fit")), len(logged(tmp_path, "lr"))) == (9, 6)


@pytest.mark.parametrize("kill", [10, 11, 15, 19, 30])
def test_a_kill_within_or_between_stages_changes_nothing(kill):
    run = staged(checkpoint_seconds=0, momentum=0.9, keep_optimizer=True)
    assert final_state(run, [kill]) == final_state(run)


def test_thresholds_are_fitted_after_the_last_stage(tmp_path):
    def first_thresholds(run, folder):
        train(replace(run, stream=run.stream.thinned([99])), folder)
        return torch.load(folder / "model.pt")["weights"]["thresholds"].tolist()

    plain = first_thresholds(experiment("er", True, "buffer=reservoir"), tmp_path / "plain")
    assert first_thresholds(staged(True), tmp_path / "staged") != plain


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (lambda: [], "one or more Stage"),
        (lambda: [Stage(), Stage()], "name of its own"),
        (lambda: [Stage(settings={"epoch": 1})], "Did you mean epochs"),
        (lambda: [Stage(settings={"lr": -1})], "above 0"),
        (lambda: [Stage(parameters=[])], "Give a function"),
        (lambda: [Stage(data=lambda data: data[:0])], "no image"),
        (lambda: [Stage(sampler=lambda positive, random: [99])], "from 0 to 16"),
        (lambda: [Stage(sampler=lambda _, random: [0] * random.randint(1, 99))], "same number"),
        (lambda: [Stage(losses=lambda batch: torch.zeros(()))], "dict of one or more"),
    ],
)
def test_a_faulty_stage_is_refused(tmp_path, stages, message):
    class Faulty(ExperienceReplay):
        def task_stages(self, data):
            return stages()

    with pytest.raises(UserError, match=message):
        train(replace(experiment(), strategy=Faulty("masked")), tmp_path)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(any), st.integers(1, 4))
def test_the_balanced_sampler_shares_evenly_among_classes_and_their_images(sizes, run_length):
    classes = np.repeat(range(len(sizes)), sizes)
    positive = classes[:, None] == np.arange(len(sizes))
    rows = ClassBalancedSampler(run_length)(positive, np.random.RandomState(0))
    drawn = np.bincount(rows, minlength=len(classes))
    shares = [drawn[classes == index] for index in np.unique(classes)]
    assert len(rows) == len(classes)
    assert np.ptp([share.sum() for share in shares]) <= run_length
    assert all(np.ptp(share) <= 1 for share in shares)


def test_the_step_schedule_is_torchs_and_the_first_task_has_its_own(tmp_path):
    first = FirstTask(epochs=5, lr=0.2, milestones=[2, 4])
    train(experiment(epochs=3, schedule="step", milestones=[1], first_task=first), tmp_path)

    def torchs(lr, milestones, epochs):
        optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr)
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones)
        for _ in range(epochs):
            yield schedule.get_last_lr()[0]
            optimizer.step()
            schedule.step()

    expected = [*torchs(0.2, [2, 4], 5), *torchs(0.05, [1], 3), *torchs(0.05, [1], 3)]
    assert list(logged(tmp_path, "lr").values()) == pytest.approx(expected)


def test_warm_up_rises_with_each_step():
    learner, rates = experiment(lr=1e-3, warmup_epochs=0.8).learner(), []
    learner.begin(0)
    for rows in learner.batches:
        learner.training_step(rows)
        rates.append(1000 * learner.optimizer.param_groups[0]["lr"].item())
    assert rates == pytest.approx([0.25, 0.5, 0.75, *[1] * 7])
