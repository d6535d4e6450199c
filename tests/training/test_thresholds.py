from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pictures import TINY, write_classes
from toys import experiment, train

from rcl.conformance.toys import multi_label_stream
from rcl.conformance.trial import final_state
from rcl.metrics.degenerate import one_answer_warnings
from rcl.metrics.scoring import Predictions
from rcl.models.saved import load_model
from rcl.strategies.base import Strategy
from rcl.training.carried_thresholds import carried


@given(st.floats(-4, 4), st.floats(0.2, 2), st.floats(-2, 2))
def test_a_carried_threshold_makes_the_same_decisions_on_rescaled_scores(cut, scale, shift):
    before = torch.linspace(-2, 2, 40)
    threshold, after = float(torch.tensor(cut).sigmoid()), scale * before + shift
    moved = carried(threshold, before, after)
    assert (after.sigmoid() >= moved).equal(before.sigmoid() >= threshold)
    assert float(torch.tensor(moved).logit()) == pytest.approx(scale * cut + shift, abs=0.11)


class Drifting(Strategy):
    """Learns the first task only, and then shrinks and shifts all its scores."""

    def step(self, batch):
        return super().step(batch) if self.task == 0 else self.net(batch.images)

    def start_task(self, data):
        if self.task:
            self.net.eval()
            self.net.head.weight.data /= 3
            self.net.head.bias.data.div_(3).add_(2)


@pytest.mark.parametrize(("choice", "holds"), [("auto", False), ("carried", True)])
def test_an_old_class_keeps_its_operating_point(tmp_path, choice, holds):
    stream = multi_label_stream()
    decisions, images = [], stream.scored[stream.tasks[0].domain].images
    for tasks in (stream.tasks[:1], stream.tasks[::2]):
        cut, folder = replace(stream, tasks=tasks), tmp_path / str(len(tasks))
        run = experiment("finetune", True, stream=cut, epochs=9, old_thresholds=choice)
        train(replace(run, strategy=Drifting()), folder)
        decisions.append(load_model(folder / "model.pt").decide(images)[:, :2])
    assert ((decisions[0] == decisions[1]).float().mean() > 0.95) == holds


def test_carrying_them_survives_a_kill():
    run = experiment("rclp", True, old_thresholds="carried", checkpoint_seconds=0, epochs=1)
    assert final_state(run, [5, 8]) == final_state(run)


def test_one_answer_for_nearly_all_images_is_a_warning():
    stream, truth = multi_label_stream(), torch.arange(100)[:, None].repeat(1, 10) < 30
    logits = torch.where(truth, 1.0, -1.0)
    task = replace(stream.tasks[0], classes=(0, 1, 2, 3))
    logits[:98, 0], logits[1:, 1], logits[3:, 2] = 1, -1, -1
    predictions = {task.domain: Predictions(torch.arange(100), logits, truth)}
    found = one_answer_warnings(replace(stream, tasks=(task,)), predictions, torch.full([10], 0.5))
    assert [line.partition(". ")[0] for line in found] == [
        "The model says yes to nearly every image for c0",
        "The model says no to nearly every image for c1",
    ]


def test_plateau_never_chooses_on_the_images_that_are_scored(command):
    write_classes("photos", {"a": 40, "b": 40})
    data = ["dataset=folder", "dataset.path=photos", "split=val", "strategy=rclp", *TINY]
    for schedule in ("cosine", "plateau"):
        assert command(*data, f"schedule={schedule}", f"out={schedule}").status == 0
    whole, half = (np.load(*Path(out).glob("*/predictions.npz")) for out in ("cosine", "plateau"))
    assert set(half["ids"]) < set(whole["ids"])
    assert (2 * half["truth"].sum(0)).tolist() == whole["truth"].sum(0).tolist()
