"""The baselines, the training recipe and the metrics of the RCLP paper."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import recall_score, roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torchvision.transforms.functional import rotate
from toys import (
    Crash,
    CrashAt,
    Listener,
    close_to,
    experiment,
    fingerprint,
    learner_in_task,
    mid_task,
    terms,
    train,
)

from rcl.data.augment import flip_rotate, rotated
from rcl.data.cifar import cifar10_mosaic
from rcl.data.examples import Examples
from rcl.data.labels import Labels
from rcl.metrics.findings import finding
from rcl.metrics.inferred import agreement
from rcl.metrics.multi_label import best_threshold
from rcl.models.saved import load_model
from rcl.training import task_loop

OLD, NEW, SEEN = slice(0, 2), slice(2, 4), slice(0, 4)  # in the toy stream's third task


def test_lwf_adds_twice_the_bce_to_the_teachers_probabilities():
    learner, batch, _ = mid_task("lwf", True, task=2)
    logits, answers = (net(batch.images).logits for net in (learner.net, learner.strategy.teacher))
    assert terms(learner, batch) == close_to(
        stream=bce(logits[:, NEW], batch.labels.values[:, NEW]),
        distillation=2 * bce(logits[:, OLD], answers[:, OLD].sigmoid()),
    )


def test_lwf_replay_distils_on_the_new_images_alone():
    learner, batch, (replay, _) = mid_task("lwf_replay", True, "strategy.hidden=negative", task=2)
    logits = learner.net(torch.cat([batch.images, replay.images])).logits
    answers = learner.strategy.teacher(batch.images).logits.sigmoid()
    values = torch.cat([batch.labels.values, replay.labels.values])
    assert terms(learner, batch) == close_to(
        classification=bce(logits[:, SEEN], values[:, SEEN]),
        distillation=2 * bce(logits[:4, OLD], answers[:, OLD]),
    )


@pytest.mark.parametrize("hidden", ["masked", "negative"])
def test_der_replays_end_of_task_probabilities_in_one_pass(hidden):
    overrides = ("der", True, f"strategy.hidden={hidden}")
    ended = learner_in_task(experiment(*overrides), 1)
    stored = ended.buffer.stored
    assert torch.allclose(stored.logits[:, OLD], ended.net.score(stored.images)[:, OLD], atol=1e-5)

    learner, batch, (replay, _) = mid_task(*overrides, task=2)
    logits = learner.net(torch.cat([batch.images, replay.images])).logits
    targets = torch.cat([replay.logits[:, OLD].sigmoid(), torch.zeros(4, 2)], dim=1)
    on_stream, on_memory = (NEW, OLD) if hidden == "masked" else (SEEN, SEEN)
    assert terms(learner, batch) == close_to(
        stream=bce(logits[:4, on_stream], batch.labels.values[:, on_stream]) / 2,
        probabilities=bce(logits[4:, on_memory], targets[:, on_memory]) / 2,
    )


def test_pseudo_label_trains_on_the_teachers_thresholded_answers():
    learner = learner_in_task(experiment("pseudo_label", True), 2)
    teacher, shown = learner.strategy.teacher, learner.stream.shown(learner.phases[2])
    probabilities = teacher.score(shown.images).sigmoid()
    teacher.thresholds.copy_(probabilities.median(0).values)
    labels = learner.strategy.training_data(shown).labels
    assert labels.positive[:, OLD].equal((probabilities >= teacher.thresholds)[:, OLD])
    assert labels.values[:, NEW].equal(shown.labels.values[:, NEW])
    assert labels.known.all(0).tolist() == [True] * 4 + [False] * 6


def test_rclp_leaves_a_tasks_own_unknown_labels_out():
    learner, batch, _ = mid_task("rclp", True, task=0)
    known = torch.ones_like(batch.labels.known)
    known[:, 1] = False
    batch = replace(batch, source=replace(batch.source, labels=batch.labels.only(known)))
    logits = learner.net(batch.images).logits
    assert terms(learner, batch) == close_to(stream=bce(logits[:, 0], batch.labels.values[:, 0]))


def resumed(trial, folder, *steps):
    for step in steps:
        with suppress(Crash):
            train(trial, folder, CrashAt(step))
    train(trial, folder)
    return fingerprint(folder)


def test_one_adam_spans_the_tasks_and_a_resume(tmp_path):
    settings = {"optimizer": "adam", "epochs": 1, "batch_size": 8}
    trial = experiment("er", keep_optimizer=True, **settings)
    learner = trial.learner()
    for phase in (0, 1):
        learner.begin(phase)
        for rows in learner.batches:
            learner.training_step(rows)
        learner.end_steps()
    assert {int(state["step"]) for state in learner.optimizer.state.values()} == {3 + 2}
    assert resumed(trial, tmp_path / "broken", 4) == resumed(trial, tmp_path / "whole")


def test_a_plateau_halves_the_rate_stops_and_keeps_the_best_epoch(tmp_path, monkeypatch):
    seen = {}

    def scripted(learner, phase):
        seen[learner.step] = (
            learner.optimizer.param_groups[0]["lr"].item(),
            learner.net.head.bias.clone(),
        )
        return {1: 3.0, 2: 1.0}.get(learner.step, 2.0)

    settings = {"schedule": "plateau", "batch_size": 64, "lr": 0.08, "checkpoint_seconds": 0}
    trial, listener = experiment("joint", True, epochs=64, **settings), Listener()
    monkeypatch.setattr(task_loop, "validation_loss", scripted)
    train(trial, tmp_path / "whole", listener)
    rates = [0.08] * 5 + [0.04] * 3 + [0.02] * 3 + [0.01]
    assert [rate for rate, _ in seen.values()] == pytest.approx(rates)
    assert load_model(tmp_path / "whole/model.pt").head.bias.equal(seen[2][1])
    assert resumed(trial, tmp_path / "broken", 7, 12) == fingerprint(tmp_path / "whole")


def test_the_validation_loss_covers_each_domains_own_classes():
    learner = experiment("joint", True).learner()
    learner.begin(0)
    parts = [(learner.stream.validation["A"], 6), (learner.stream.validation["B"], 2)]
    logits = torch.cat([learner.net.score(part.images)[:, :n].flatten() for part, n in parts])
    values = torch.cat([part.labels.values[:, :n].flatten() for part, n in parts])
    assert task_loop.validation_loss(learner, 0) == pytest.approx(bce(logits, values).item())


@pytest.mark.parametrize("refit", [None, True])
def test_a_returning_class_gets_a_new_threshold_only_on_request(tmp_path, refit):
    trial = experiment("finetune", True, epochs=1, refit_thresholds=refit)
    trial.stream = replace(trial.stream, tasks=trial.stream.tasks[:2])
    train(trial, tmp_path)
    net, new = load_model(tmp_path / "model.pt"), trial.stream.validation["B"]
    fitted = best_threshold(net.score(new.images)[:, 0], new.labels.positive[:, 0])
    assert (net.thresholds[0].item() == pytest.approx(fitted)) == bool(refit)


def test_unknown_cells_stay_out_of_the_scores(tmp_path):
    trial = experiment("joint", True, epochs=1)
    scored = trial.stream.scored["A"]
    known = (torch.arange(len(scored)) % 3 > 0)[:, None]
    partly = replace(scored, labels=scored.labels.only(known))
    trial.stream = replace(trial.stream, scored=trial.stream.scored | {"A": partly})
    result, kept = train(trial, tmp_path), scored[known.flatten()]
    logits = load_model(tmp_path / "model.pt").score(kept.images)
    expected = roc_auc_score(kept.labels.positive[:, 0], logits[:, 0])
    assert result["per_class"]["auroc"][0][0] == pytest.approx(expected)


def test_a_findings_scores_are_scikit_learns_and_patients_are_what_is_resampled():
    random = np.random.RandomState(0)
    truth = random.rand(400) < 0.3
    logits = (random.randn(400) + truth).round(1)  # with ties
    entry = finding(logits, logits > 0.5, truth, [*map(str, range(400))], 500)
    sensitivity = recall_score(truth, logits > 0.5)
    assert entry["positives"] == truth.sum()
    assert entry["sensitivity"]["value"] == pytest.approx(sensitivity)
    assert entry["specificity"]["value"] == pytest.approx(recall_score(~truth, logits <= 0.5))
    assert entry["auroc"]["value"] == pytest.approx(roc_auc_score(truth, logits))
    width = entry["sensitivity"]["high"] - entry["sensitivity"]["low"]
    binomial = 2 * 1.96 * (sensitivity * (1 - sensitivity) / truth.sum()) ** 0.5
    assert width == pytest.approx(binomial, rel=0.15)

    logits, truth = np.tile(logits, 4), np.tile(truth, 4)
    copies = finding(logits, logits > 0.5, truth, [*map(str, range(400))] * 4, 500)
    assert copies["sensitivity"] == pytest.approx(entry["sensitivity"])
    none = finding(logits, logits > 0.5, truth & False, ["one"] * 1600, 5)
    assert none["auroc"] == {"value": None, "low": None, "high": None}


def test_inferred_labels_are_compared_with_the_truth_of_the_same_images():
    truth = Labels.observe(torch.tensor([[1, 1], [1, 0], [1, 1], [1, 1]]).bool())
    source = Examples(torch.zeros(4, 1, 1, 1), truth, torch.tensor([7, 3, 9, 5]))
    first, ids = torch.tensor([True, False]), torch.tensor([3, 5, 7, 9, -1])
    shown = Labels.observe(torch.ones(5, 2).bool()).only(first)
    guessed = shown.infer(~first, torch.tensor([[1.0], [1], [0], [0], [1]]))
    assert agreement(ids, guessed, source) == {"cells": 4, "precision": 1 / 2, "recall": 1 / 3}
    assert agreement(ids, shown, source) is None


def test_rotation_is_torchvisions_and_each_image_has_its_own():
    images = torch.randint(256, (2, 20, 30, 3), dtype=torch.uint8)
    turned = rotated(images, torch.tensor([10.0, -15.0]).deg2rad())
    for image, ours, degrees in zip(images, turned, (10, -15), strict=True):
        theirs = rotate(image.permute(2, 0, 1), degrees).permute(1, 2, 0)
        assert (ours == theirs).float().mean() > 0.99
    assert len(flip_rotate(images[:1].repeat(8, 1, 1, 1)).unique(dim=0)) == 8


def test_cifar10_mosaic_has_seven_tasks_of_64_px(real_data):
    stream = cifar10_mosaic(data_root=real_data, train_mosaics=1000, held_out_mosaics=100)
    assert stream.train.images.shape == (2000, 64, 64, 3)
    sizes = [len(task.members) for task in stream.tasks]
    assert sizes == pytest.approx([745, 760, 565, 400, 415, 275, 180], rel=0.2)
