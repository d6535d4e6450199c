from dataclasses import replace

import torch
from toys import experiment, train


def test_extra_evaluations_are_logged(tmp_path):
    for every in (0, 1):
        train(experiment("er", eval_every=every), tmp_path / str(every))
    logs = [(tmp_path / name / "log.csv").read_text() for name in "01"]
    assert logs[1].count("score/") == 2 * logs[0].count("score/")


def test_joint_alone_learns_from_labels_that_single_tasks_hide():
    stream = experiment("joint", True).stream
    shown = [stream.shown(tasks).labels.known.sum(1) for tasks in (stream.tasks[:1], stream.tasks)]
    assert [set(counts.tolist()) for counts in shown] == [{2}, {2, 6}]


def test_a_threshold_stays_as_it_was_first_fitted(tmp_path):
    run, thresholds = experiment("er", True), []
    for count in (1, 4):
        stream = replace(run.stream, tasks=run.stream.tasks[:count])
        train(replace(run, stream=stream), tmp_path / str(count))
        thresholds.append(torch.load(tmp_path / str(count) / "model.pt")["weights"]["thresholds"])
    assert torch.equal(thresholds[0][:2], thresholds[1][:2])
    assert [(fitted != 0.5).sum() for fitted in thresholds] == [2, 6]
