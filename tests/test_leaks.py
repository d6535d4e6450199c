from dataclasses import replace

import pytest
import torch
from toys import experiment, fingerprint, train

from rcl.data.labels import Labels


def outcome(run, folder):
    train(run, folder)
    return fingerprint(folder)


def test_extra_evaluations_are_logged(tmp_path):
    for every in (0, 1):
        train(experiment("er", eval_every=every), tmp_path / str(every))
    logs = [(tmp_path / name / "log.csv").read_text() for name in "01"]
    assert logs[1].count("score/") == 2 * logs[0].count("score/")


@pytest.mark.parametrize("strategy", ["rclp", "joint"])
def test_hidden_training_labels_reach_only_joint(strategy, tmp_path):
    run = experiment(strategy, True, epochs=1)
    state = outcome(run, tmp_path / "plain")
    stream = run.stream
    hidden = torch.ones_like(stream.train.labels.known)
    for task in stream.tasks:
        hidden[task.members] &= ~stream.class_mask([task])
    flipped = Labels.observe(stream.train.labels.positive ^ hidden)
    run.stream = replace(stream, train=replace(stream.train, labels=flipped))
    assert (outcome(run, tmp_path / "flipped") == state) == (strategy != "joint")


def test_a_threshold_stays_as_it_was_first_fitted(tmp_path):
    run, thresholds = experiment("er", True), []
    for count in (1, 4):
        stream = replace(run.stream, tasks=run.stream.tasks[:count])
        train(replace(run, stream=stream), tmp_path / str(count))
        thresholds.append(torch.load(tmp_path / str(count) / "model.pt")["weights"]["thresholds"])
    assert torch.equal(thresholds[0][:2], thresholds[1][:2])
    assert [(fitted != 0.5).sum() for fitted in thresholds] == [2, 6]
