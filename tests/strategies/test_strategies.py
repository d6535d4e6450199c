from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from toys import (
    CASES,
    REPLAYING,
    STRATEGIES,
    SUPPORTS,
    classes,
    close_to,
    experiment,
    learner_in_task,
    mid_task,
    slow_but,
    terms,
    train,
)

from rcl.base.errors import UserError
from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import plain


def test_er_is_one_cross_entropy_over_both_batches_and_all_outputs():
    learner, batch, (replay, _) = mid_task("er")
    logits = learner.net(torch.cat([batch.images, replay.images])).logits
    expected = F.cross_entropy(logits, classes(batch, replay))
    assert terms(learner, batch) == close_to(classification=expected)


def test_derpp_makes_three_passes_on_independent_draws():
    learner, batch, (first, second) = mid_task("derpp")
    net = learner.net
    assert terms(learner, batch) == close_to(
        stream=F.cross_entropy(net(batch.images).logits, classes(batch)),
        logits=0.1 * (net(first.images).logits - first.logits).square().mean(),
        labels=0.5 * F.cross_entropy(net(second.images).logits, classes(second)),
    )


def test_derpp_with_one_draw_makes_one_pass():
    learner, batch, (replay, _) = mid_task("derpp", False, "strategy.one_draw=true")
    logits = learner.net(torch.cat([batch.images, replay.images])).logits
    assert terms(learner, batch) == close_to(
        stream=F.cross_entropy(logits[:4], classes(batch)),
        logits=0.1 * (logits[4:] - replay.logits).square().mean(),
        labels=0.5 * F.cross_entropy(logits[4:], classes(replay)),
    )


def test_derpp_stores_the_logits_of_the_training_pass():
    learner = learner_in_task(experiment("derpp", augmentation="none"), 0)
    before = learner.net(learner.data.images[:4]).logits
    learner.learn(torch.arange(4))
    assert torch.equal(learner.buffer.stored.logits, before)


def test_pbr_terms_from_their_definitions():
    learner, batch, (replay, _) = mid_task("pbr")
    images = torch.cat([batch.images, replay.images])
    nets = learner.net, learner.strategy.teacher
    student, teacher = (
        F.cosine_similarity(net(images).features[:, None], net.head.weight, dim=2) / 0.1
        for net in nets
    )
    p, q = (teacher[:, :2] / 2).softmax(1), (student[:, :2] / 2).softmax(1)
    now, then = (net.head.weight / net.head.weight.norm(dim=1, keepdim=True) for net in nets)
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(student[:, :4], classes(batch, replay)),
        boundary=(p * (p / q).log()).sum(1).mean(),
        prototype=0.1 * (torch.dist(now[0], then[0]) + torch.dist(now[1], then[1])),
    )


def test_class_shares_cover_stream_and_buffer():
    learner = learner_in_task(
        experiment("er", False, "buffer=class_balanced", replay_batch_size=8), 1
    )
    expected = [8 * 0.5, 8 * 0.5, 4 * 6 / 11, 4 * 5 / 11, 0, 0]
    assert (12 * learner.class_shares()).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("strategy", ["rclp", "pbr", "icarl", "blp"])
def test_the_teacher_is_the_last_tasks_network_and_stays_so(strategy):
    learner = learner_in_task(experiment(strategy), 0)
    for rows in learner.batches:
        learner.training_step(rows)
    learner.strategy.end_task(learner.data)
    before = plain(learner.net.state_dict())
    learner.begin(1)
    learner.train()
    for rows in learner.batches:
        learner.training_step(rows)
    assert plain(learner.strategy.teacher.state_dict()) == before != plain(learner.net.state_dict())
    assert all(module.training for module in learner.net.modules())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_tasks_of_one_image_and_around_the_batch_size_each_get_their_steps(strategy, tmp_path):
    run = experiment(strategy, stream=single_label_stream([[1], [2, 1], [3, 2]]), epochs=1)
    run.backbone = replace(run.backbone, architecture="resnet18")  # ends in a 1 x 1 map here
    result = train(run, tmp_path)
    assert result["cost"]["steps"] == {"joint": 3, "icarl": 1 + 1 + 3}.get(strategy, 1 + 1 + 2)
    rows = [len(row) for row in result["matrices"]["class_il"]]
    assert rows == ([3] if strategy == "joint" else [1, 2, 3])


@pytest.mark.parametrize("strategy", slow_but(sorted({*REPLAYING} - {"icarl", "gem"}), "er", "pbr"))
def test_the_buffers_size_does_not_change_the_number_of_steps(strategy, tmp_path):
    for size in (1, 10, 5000):
        result = train(experiment(strategy, size=size, epochs=1), tmp_path / str(size))
        assert result["cost"]["steps"] == 5 + 3 + 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_bf16_trains_with_finite_losses_and_is_really_used(strategy):
    run = experiment(strategy, epochs=1)
    run.hardware.precision = "bf16"
    learner = learner_in_task(run, 0 if strategy == "joint" else 1)
    learner.learn(torch.arange(4))
    outputs = learner.net(learner.data.images[:4])
    assert (outputs.middle.dtype, outputs.logits.dtype) == (torch.bfloat16, torch.float32)
    assert outputs.middle.is_contiguous(memory_format=torch.channels_last)
    assert torch.tensor(list(learner.meter.drain().values())).isfinite().all()


@pytest.mark.parametrize(
    "case",
    slow_but([case for case in CASES if case[0] in REPLAYING], ("er", False), ("rclp", True)),
)
def test_every_replay_method_works_with_every_buffer_that_it_lists(case):
    for buffer in SUPPORTS[case[0]]["multi_label" if case[1] else "single_label"]:
        learner = learner_in_task(experiment(*case, f"buffer={buffer}", epochs=1), 2)
        learner.learn(torch.arange(4))
        assert len(learner.buffer) in ([8, 10] if buffer == "ring" else [10])
        assert torch.tensor(list(learner.meter.drain().values())).isfinite().all()


@pytest.mark.parametrize("strategy", ["rclp", "derpp", "icarl", "fdr"])
def test_passes_over_a_whole_task_run_in_batches(strategy):
    stream = single_label_stream([[500, 1], [1, 1]])
    buffer = "herding" if strategy == "icarl" else "uncertainty"
    run = experiment(strategy, False, f"buffer={buffer}", stream=stream, size=300)
    learner, sizes = learner_in_task(run, 0), []
    learner.net.backbone.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    learner.strategy.end_task(learner.data)
    assert sum(sizes) >= 501
    assert max(sizes) == 4 * run.settings.batch_size


def test_a_replay_method_without_a_buffer_is_refused():
    with pytest.raises(UserError, match="Give it a buffer"):
        experiment("er", size=0).learner()
