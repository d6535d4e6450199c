"""Each long-tail baseline's defining step, against an answer that is reached another way."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch.nn import functional as F
from toys import classes, close_to, experiment, learner_in_task, mid_task, terms, train

from rcl.base.errors import SolverError, UserError
from rcl.conformance.trial import plain
from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.models import gradients
from rcl.models.gradients import flatten
from rcl.models.saved import load_model
from rcl.strategies.agem import without_conflict
from rcl.strategies.gem import GradientEpisodicMemory


def slope(net, loss):
    return flatten(torch.autograd.grad(loss, list(net.parameters())))


def ce_slope(net, *batches):
    logits = net(torch.cat([batch.images for batch in batches])).logits
    return slope(net, F.cross_entropy(logits, classes(*batches)))


def weights(net):
    return flatten(net.parameters()).detach()


def updates(learner, batch):
    """What one step hands to the optimiser, which is kept from moving the weights."""
    handed = []
    learner.strategy.apply = lambda gradient: handed.append(flatten(gradient))
    learner.strategy.step(batch)
    return handed


def assert_near(actual, expected):
    assert (actual - expected).norm() <= 1e-4 * expected.norm()


@given(st.integers(0, 2**31), st.integers(1, 4), st.sampled_from([0.0, 0.5]))
def test_gems_projection_equals_a_general_solvers(seed, tasks, gamma):
    random = np.random.RandomState(seed)
    g, rows = random.randn(7), random.randn(tasks, 7)
    quadratic = rows @ rows.T + 0.001 * np.eye(tasks)
    solved = minimize(
        lambda v: v @ quadratic @ v / 2 + (rows @ g) @ v,
        np.ones(tasks),
        method="SLSQP",
        bounds=[(gamma, None)] * tasks,
        tol=1e-13,
    )
    projected = GradientEpisodicMemory(gamma).project(*map(torch.Tensor, (g, rows))).numpy()
    assert projected == pytest.approx(g + solved.x @ rows, abs=1e-3)
    assert (rows @ projected > -0.02).all()


@pytest.mark.parametrize("conflict", [True, False])
def test_gem_projects_only_a_gradient_that_opposes_a_tasks_memory(conflict):
    learner, batch, _ = mid_task("gem", task=1, augmentation="none")
    memory = learner.buffer.stored[learner.buffer.tasks == 0]
    memory = Batch(memory.images, memory)
    batch = batch if conflict else memory
    own, earlier = ce_slope(learner.net, batch), ce_slope(learner.net, memory)
    assert (own @ earlier < 0) == conflict
    weight = max(0.5, -(own @ earlier) / (earlier @ earlier + 0.001)) * conflict
    assert_near(updates(learner, batch)[0], own + weight * earlier)


def test_gem_reports_a_failed_solver_and_too_few_slots():
    strategy = learner_in_task(experiment("gem"), 1).strategy
    with pytest.raises(SolverError, match="task 2"):
        strategy.project(torch.tensor([1.0, 2]), torch.tensor([[torch.inf, 1], [-1, 1]]))
    with pytest.raises(UserError, match=r"buffer\.size=3"):
        experiment("gem", size=2).learner()


@pytest.mark.parametrize(
    ("gradient", "reference", "expected"),
    [
        ([1, 2], [-2, 0], [0, 2]),
        ([3, -1], [-1, 1], [1, 1]),
        ([1, 2], [1, 0], [1, 2]),
        ([1, 2], [0, 0], [1, 2]),
    ],
)
def test_agems_projection_by_hand(gradient, reference, expected):
    assert without_conflict(*map(torch.Tensor, (gradient, reference))).tolist() == expected


def test_agem_refers_to_earlier_tasks_only_and_agem_r_to_the_whole_reservoir():
    learner, batch, _ = mid_task("agem", augmentation="none")
    memory = learner.buffer.stored[learner.buffer.tasks == 0]
    assert len(memory) == 4 < len(learner.buffer)
    own, reference = (ce_slope(learner.net, b) for b in (batch, Batch(memory.images, memory)))
    assert own @ reference < 0
    expected = own - (own @ reference) / (reference @ reference) * reference
    assert_near(updates(learner, batch)[0], expected)
    first_task = [mid_task(name, task=0)[0].meter.drain() for name in ("agem", "agem_r")]
    assert ["memory" in logged for logged in first_task] == [False, True]


@pytest.mark.parametrize("budget", [1, 20_000, 10**9])
def test_the_fisher_equals_a_loop_over_images_at_any_batch_size(monkeypatch, budget):
    monkeypatch.setattr(gradients, "BATCHED_ON_CPU", budget)
    learner = mid_task("oewc", False, "strategy.gamma=0.5")[0]
    net, data, expected = copy.deepcopy(learner.net).eval(), learner.data, 0
    for image, label in zip(data.images, classes(data), strict=True):
        log_p = net(image[None]).logits.log_softmax(1)[0, label]
        expected += log_p.exp().detach() * slope(net, log_p).square() / len(data)
    expected += 0.5 * learner.strategy.fisher
    learner.strategy.end_task(data)
    assert_near(learner.strategy.fisher, expected)
    assert plain(learner.net.state_dict()) == plain(net.state_dict())


def test_two_images_with_opposite_gradients_have_a_positive_fisher():
    learner = learner_in_task(experiment("oewc"), 0)
    with torch.no_grad():
        learner.net.head.weight.zero_()
        learner.net.head.bias.copy_(torch.tensor([0, 0, -99, -99, -99, -99]))
    twins = learner.data[torch.tensor([0, 0])]
    twins = Examples(twins.images, Labels.observe(torch.eye(6)[:2].bool()), twins.ids)
    # Each bias has gradients of +1/2 and -1/2, and p(y) is 1/2.
    assert learner.strategy.task_fisher(twins)[-6:-4].tolist() == pytest.approx([0.125] * 2)


def test_oewcs_penalty():
    learner, batch, _ = mid_task("oewc")
    drift = weights(learner.net) - learner.strategy.anchor
    expected = 10 * (learner.strategy.fisher * drift**2).sum()
    assert terms(learner, batch)["penalty"] == pytest.approx(expected.item(), rel=1e-4)
    assert expected > 0


def test_si_by_hand_over_two_tasks():
    run = experiment("si", False, "strategy.xi=0.1", "strategy.c=300", augmentation="none")
    learner, importance, clipped = run.learner(), 0, False
    for task in range(2):
        learner.begin(task)
        anchor, path = weights(learner.net), 0
        for rows in learner.batches:
            before, data = weights(learner.net), learner.data[rows]
            own = ce_slope(learner.net, Batch(data.images, data))
            total = own + 2 * 300 * importance * (before - anchor)
            clipped |= bool(total.abs().max() > 1)
            learner.training_step(rows)
            assert_near(weights(learner.net) - before, -0.05 * total.clamp(-1, 1))
            path += 0.05 * own * total.clamp(-1, 1)
        importance += path / ((weights(learner.net) - anchor) ** 2 + 0.1)
        learner.strategy.end_task(learner.data)
        assert_near(learner.strategy.importance, importance)
    assert clipped


def test_lwf_warms_up_only_the_new_rows_and_then_distils_the_old_classes():
    learner = learner_in_task(experiment("lwf"), 1)
    now, then = learner.net.state_dict(), learner.strategy.teacher.state_dict()
    assert [name for name in now if not now[name].equal(then[name])] == ["head.weight", "head.bias"]
    assert (now["head.weight"] != then["head.weight"]).any(1).tolist() == [0, 0, 1, 1, 0, 0]

    learner, batch, _ = mid_task("lwf", False, "strategy.alpha=3")
    student, teacher = (net(batch.images).logits for net in (learner.net, learner.strategy.teacher))
    p, q = (teacher[:, :2] / 2).softmax(1), (student[:, :2] / 2).softmax(1)
    assert terms(learner, batch) == close_to(
        stream=F.cross_entropy(student[:, :4], classes(batch)),
        distillation=3 * (p * (p / q).log()).sum(1).mean(),
    )


@pytest.mark.parametrize("architecture", ["convnet", "resnet18"])
def test_pnns_old_columns_stay_unchanged_and_feed_the_new_one(architecture):
    run = experiment("pnn")
    run.backbone = type(run.backbone)(architecture, 8)
    learner, images, answers = run.learner(), run.stream.train.images, []
    for task in range(3):
        learner.begin(task)
        for rows in learner.batches:
            learner.training_step(rows)
        answers.append(learner.strategy.predict(images, task))
    assert all(learner.strategy.predict(images, task).equal(answers[task]) for task in range(3))

    columns = learner.strategy.columns
    assert len(columns.adapters[2]) == len(learner.net.backbone.stages)
    loss = learner.strategy.losses(Batch(learner.data.images, learner.data))[0]
    assert all(part.any() for part in learner.gradient(loss))
    next(columns.frozen[0].parameters()).neg_()
    assert not learner.strategy.predict(images, 2).equal(answers[2])


def test_pnn_has_task_il_only_and_its_model_is_refused(tmp_path):
    result = train(experiment("pnn"), tmp_path)
    assert (result["summary"]["class_il"], result["summary"]["task_il_bwt"]) == (None, 0)
    assert result["notes"] == ["No class has a defined class_il."]
    with pytest.raises(UserError, match="must be told"):
        load_model(tmp_path / "model.pt")


def test_icarl_trains_on_exemplars_towards_the_teachers_sigmoids():
    learner, _, _ = mid_task("icarl")
    assert len(learner.data) == 11 + 10
    data = learner.data[9:13]
    targets = data.labels.values.clone()
    targets[:, :2] = learner.strategy.teacher(data.images).logits.sigmoid()[:, :2]
    expected = F.binary_cross_entropy_with_logits(learner.net(data.images).logits, targets)
    assert terms(learner, Batch(data.images, data)) == close_to(classification=expected)


@pytest.mark.parametrize(("slots", "counts"), [(10, [3, 3, 2, 2, 0, 0]), (3, [1, 1, 1, 0, 0, 0])])
def test_icarl_predicts_the_nearest_normalised_mean_of_its_exemplars(slots, counts):
    learner = learner_in_task(experiment("icarl", size=slots), 2)
    stored, images = learner.buffer.stored, learner.stream.train.images
    assert learner.buffer.positives().tolist() == counts
    assert len(stored.ids.unique()) == slots
    features, labels = F.normalize(learner.net.embed(stored.images)), classes(stored)
    means = F.normalize(torch.stack([features[labels == c].mean(0) for c in labels.unique()]))
    nearest = torch.cdist(F.normalize(learner.net.embed(images)), means).argmin(1)
    assert learner.strategy.predict(images).argmax(1).equal(labels.unique()[nearest])


def test_fdr_steps_on_the_stream_and_then_towards_the_end_of_task_outputs():
    learner = learner_in_task(experiment("fdr"), 1)
    stored = learner.buffer.stored
    assert stored.logits.equal(learner.net.score(stored.images))
    learner, batch, (replay, _) = mid_task("fdr")
    net = learner.net
    squares = (net(replay.images).logits.softmax(1) - replay.logits.softmax(1)) ** 2
    first, second = updates(learner, batch)
    assert_near(first, ce_slope(net, batch))
    assert_near(second, slope(net, squares.sum(1).sqrt().mean()))


def test_hal_adds_the_gradient_of_what_a_real_trial_step_changes():
    learner, batch, (replay, _) = mid_task("hal")
    learner.strategy.strength = 50
    net, anchors = copy.deepcopy(learner.net), learner.strategy.anchors
    own = ce_slope(net, batch, replay)
    trial, kept = copy.deepcopy(net), plain(net.state_dict())
    with torch.no_grad():
        parameters = list(trial.parameters())
        for weight, part in zip(parameters, gradients.unflatten(own, parameters), strict=True):
            weight -= 0.05 * part
    change = net(anchors).logits - trial(anchors).logits.detach()
    assert_near(updates(learner, batch)[0] - own, slope(net, 50 * change.square().mean()))
    assert plain(learner.net.state_dict()) == kept


def test_hals_anchors_descend_their_objective():
    learner = mid_task("hal", task=0, augmentation="none", replay_batch_size=10)[0]
    strategy, net = learner.strategy, learner.net.eval()
    later, stored = copy.deepcopy(net), learner.buffer.stored
    F.cross_entropy(later(stored.images).logits, classes(stored)).backward()
    torch.optim.SGD(later.parameters(), 0.05).step()

    def objective(steps):
        strategy.anchor_steps = steps
        torch.manual_seed(0)
        anchors, labels = strategy.learn_anchors(), torch.arange(2)
        now, then = net(anchors), later(anchors)
        harm = F.cross_entropy(now.logits, labels) - F.cross_entropy(then.logits, labels)
        return harm + 0.1 * (now.features - strategy.mean_feature).square().sum(1).mean()

    assert objective(30) < objective(3) < objective(0)


def test_der_is_the_stream_and_stored_logits():
    learner, batch, (replay, _) = mid_task("der")
    assert terms(learner, batch) == close_to(
        stream=F.cross_entropy(learner.net(batch.images).logits, classes(batch)),
        logits=0.3 * (learner.net(replay.images).logits - replay.logits).square().mean(),
    )


def test_er_ace_leaves_absent_seen_classes_out_of_the_streams_loss():
    learner, batch, (replay, _) = mid_task("er_ace")
    assert classes(batch).tolist() == [2] * 4

    def logits(part):
        features = learner.net(part.images).features[:, None]
        return 10 * F.cosine_similarity(features, learner.net.head.weight, dim=2)

    assert terms(learner, batch) == close_to(
        stream=F.cross_entropy(logits(batch)[:, [2, 4, 5]], torch.zeros(4).long()),
        replay=F.cross_entropy(logits(replay), classes(replay)),
    )
    assert set(mid_task("er_ace", task=0)[0].meter.drain()) == {"stream"}
