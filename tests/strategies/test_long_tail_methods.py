"""Each loss and head against its definition, written out class by class."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from toys import classes, close_to, experiment, shipped, terms, train

from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import take_steps
from rcl.data.examples import Batch
from rcl.models.backbones import BackboneSpec
from rcl.models.heads.trained import ScaledCosineHead
from rcl.models.method_additions.views import further_views
from rcl.training.driver import StepDriver

STREAM = ((9, 8, 7), (6, 5), (4, 3))  # so the second task has 3 old classes and 2 new ones


def run_of(strategy, *overrides, **settings):
    settings = {
        "momentum": 0.9,
        "weight_decay": 0.01,
        "stream": single_label_stream(STREAM),
    } | settings
    return experiment(strategy, False, *overrides, **settings)


def second_task(strategy, *overrides, steps=3):
    """A few steps into it, with a batch of new images and exemplars."""
    learner = run_of(strategy, *overrides).learner()
    learner.begin(0)
    take_steps(learner)
    learner.strategy.end_task(learner.task_data)
    learner.begin(1)
    for rows in list(learner.batches)[:steps]:
        learner.training_step(rows)
    source = learner.task_data[::2]
    return learner, Batch(source.images, source)


def cosine(first, second):
    return first @ second / (first.norm() * second.norm())


def divergence(student, teacher):
    p, q = (teacher[:, :3] / 2).softmax(1), (student[:, :3] / 2).softmax(1)
    return (p * (p / q).log()).sum(1).mean()


def test_resnet32_has_the_published_size():
    backbone = BackboneSpec("resnet32", 16).build(3)
    # By hand: 463,504 with shortcuts that have no weights, and 2,752 in the two 1x1 ones.
    assert sum(weight.numel() for weight in backbone.parameters()) == 463_504 + 2_752
    assert backbone(torch.zeros(2, 3, 32, 32))[0].shape == (2, 64)


def test_a_class_with_proxies_weighs_them_by_their_softmax():
    head, feature = ScaledCosineHead(5, 2, proxies=3), torch.randn(5)
    head.scale.data.fill_(4)
    cosines = [cosine(feature, proxy).item() for proxy in head.weight[1].view(3, 5)]
    expected = 4 * sum(math.exp(c) * c for c in cosines) / sum(map(math.exp, cosines))
    assert head(feature[None])[0, 1].item() == pytest.approx(expected, abs=1e-5)


def test_lucir_terms():
    learner, batch = second_task("lucir")
    net, truth = learner.net, classes(batch)
    now, then = net(batch.images).features, learner.strategy.teacher(batch.images).features
    cosines = torch.stack([torch.stack([cosine(f, w) for w in net.head.weight]) for f in now])
    hinges = [
        (0.5 - row[label] + row[new]).relu()
        for row, label in zip(cosines, truth, strict=True)
        for new in (3, 4)
        if label < 3
    ]
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(net.head.scale * cosines[:, :5], truth),
        features=5 * math.sqrt(3 / 2) * (1 - torch.stack([*map(cosine, now, then)])).mean(),
        margin=torch.stack(hinges).mean(),
    )


@pytest.mark.parametrize("architecture", ["convnet", "resnet32"])
def test_lucirs_features_are_the_backbones_before_its_last_relu(architecture):
    lucir, plain = (
        replace(run_of(name), backbone=BackboneSpec(architecture, 8)).learner().net
        for name in ("lucir", "wa")
    )
    maps = torch.randn(3, 1, 8, 8)
    signed, rectified = (torch.nn.Sequential(*net.backbone.stages)(maps) for net in (lucir, plain))
    assert signed.min() < 0
    assert signed.relu().equal(rectified)


def test_old_and_future_rows_stay_as_they_are_under_weight_decay():
    learner, _ = second_task("lucir")
    now, then = learner.net.head.weight, learner.strategy.teacher.head.weight
    assert (now == then).all(1).tolist() == [True] * 3 + [False] * 2 + [True] * 2
    assert now[5:].equal(run_of("lucir").learner().net.head.weight[5:])


def test_podnet_terms():
    learner, batch = second_task("podnet")

    def pooled_maps(net):
        maps, vectors = net.normalised(batch.images), []
        for stage in net.backbone.stages:
            squares = (maps := stage(maps)).detach().numpy() ** 2
            both = np.concatenate([squares.sum(2), squares.sum(3)], axis=2).reshape(len(maps), -1)
            vectors.append(both / np.linalg.norm(both, axis=1, keepdims=True))
        return vectors

    nets, factor = (learner.net, learner.strategy.teacher), math.sqrt(5 / 2)
    distances = [
        np.linalg.norm(s - t, axis=1) for s, t in zip(*map(pooled_maps, nets), strict=True)
    ]
    now, then = (net(batch.images) for net in nets)
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(now.logits[:, :5], classes(batch)),
        spatial=3 * factor * np.mean(distances),
        features=factor * (1 - torch.stack([*map(cosine, now.features, then.features)])).mean(),
    )


@pytest.mark.parametrize("strategy", ["bic", "wa"])
def test_distillation_weighs_as_the_old_classes_share(strategy):
    learner, batch = second_task(strategy)
    now, then = (net(batch.images).logits for net in (learner.net, learner.strategy.teacher))
    assert terms(learner, batch) == close_to(
        classification=2 / 5 * F.cross_entropy(now[:, :5], classes(batch)),
        distillation=3 / 5 * divergence(now, then),
    )


def test_bic_fits_two_numbers_on_images_that_it_did_not_train_on():
    learner, batch = second_task("bic", steps=0)
    trained = {*learner.data.ids.tolist()}
    learner.next_stage()
    before = learner.net.score(batch.images)
    assert learner.data.labels.positive.sum(0).tolist() == [1] * 5 + [0] * 2
    assert not trained & {*learner.data.ids.tolist()}
    assert len(trained) + 5 == len(learner.task_data)
    take_steps(learner)
    correction = learner.net.additions[-1]
    before[:, 3:5] = correction.scale * before[:, 3:5] + correction.shift
    assert (correction.scale != 1, correction.shift != 0) == (True, True)
    torch.testing.assert_close(learner.net.score(batch.images), before)
    penalty = learner.strategy.correction_losses(batch)["shift"]
    assert penalty.item() == pytest.approx(0.05 * correction.shift.item() ** 2)


@pytest.mark.parametrize("size", [14, 40])
def test_no_image_that_bic_corrects_on_has_ever_trained(size):
    driver, trained, held_out = StepDriver(run_of("bic", size=size)), set(), set()
    for _ in STREAM:
        driver.begin_task()
        trained |= {*driver.ids}
        if driver.next_stage():
            held_out = {*driver.ids}
            assert not trained & held_out
        driver.end_task()
        assert held_out <= {*driver.learner.buffer.stored.ids.tolist()}
    assert len(held_out) == 7


def test_podnet_has_its_own_network_at_the_published_protocol():
    typed = ("dataset=cifar100_lt", "protocol=ltcil")
    names = [shipped(*typed, f"strategy={s}")["backbone"]["name"] for s in ("podnet_lws", "lucir")]
    assert names == ["resnet32_podnet", "resnet32"]
    assert shipped("strategy=podnet")["momentum"] == 0.9


@pytest.mark.parametrize("strategy", ["wa", "der_expand"])
def test_the_new_rows_end_with_the_old_rows_mean_length(strategy):
    learner, _ = second_task(strategy)
    take_steps(learner)
    lengths = learner.net.head.weight.norm(dim=1)
    assert lengths[3:5].mean().item() == pytest.approx(lengths[:3].mean().item())


def test_der_trains_the_newest_backbone_to_tell_new_classes_from_any_old_one():
    learner, batch = second_task("der_expand")
    net, truth = learner.net, classes(batch)
    newest = net.additions[0].backbone(net.normalised(batch.images))[0]
    both = torch.cat([net.backbone(net.normalised(batch.images))[0], newest], dim=1)
    auxiliary = learner.strategy.auxiliary(newest)[:, [0, 4, 5]]
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(net.head(both)[:, :5], truth),
        auxiliary=F.cross_entropy(auxiliary, (truth - 2).clamp_min(0)),
    )
    assert not net.backbone.training
    assert not {*net.backbone.parameters()} & {*learner.trained}


def test_dgr_terms_and_the_heads_gradient():
    learner, batch = second_task("dgr")
    net, strategy = learner.net, learner.strategy
    stored = learner.buffer.positives()[:3].float()
    shares = torch.cat([stored, torch.tensor([6.0, 5.0])]) / (stored.sum() + 11)
    lost = torch.tensor([9.0, 8.0, 7.0]) - stored
    evenness = -(lost / lost.sum() * (lost / lost.sum()).log()).sum() / math.log(3)
    now, then = net(batch.images).logits, strategy.teacher(batch.images).logits
    blended = lost / lost.norm() * now[:, :3] + (1 - lost / lost.norm()) * then[:, :3]
    both = evenness * divergence(now, then) + (1 - evenness) * divergence(blended, then)
    ce, kd = (
        F.cross_entropy(now[:, :5] + shares.log(), classes(batch)),
        2.8 * (24 / 11) ** 0.5 * both,
    )
    assert terms(learner, batch) == close_to(classification=ce, distillation=kd)

    weights = [learner.trained[0], net.head.weight]
    (body, of_ce), (distilled, of_kd) = (
        torch.autograd.grad(loss, weights, retain_graph=True) for loss in (ce, kd)
    )
    old, new = (strategy.received + of_ce.norm(dim=1))[:5].split(3)
    ratio = new.mean() / old.mean()
    factors = [
        old.min() / old * min(1, ratio),
        new.min() / new * min(1, ratio * math.exp(-24 / 35)),
    ]
    balanced = torch.cat([*factors, torch.zeros(2)])[:, None] * of_ce
    applied = []
    strategy.apply = applied.extend
    strategy.step(batch)
    torch.testing.assert_close(applied[0], body + distilled)
    torch.testing.assert_close(applied[-2], balanced + of_kd * balanced.norm() / of_kd.norm())


@pytest.mark.parametrize("strategy", ["lucir", "podnet", "bic", "wa", "der_expand", "dgr"])
def test_the_second_stage_trains_only_multipliers_and_new_rows(strategy):
    learner, _ = second_task(strategy, "strategy.lws=true")
    scales = learner.net.additions[0].scale
    while learner.stage.name != "lws":
        assert (scales == 1).all()
        learner.next_stage()
    before = {name: part.clone() for name, part in learner.net.state_dict().items()}
    drawn = learner.data.labels.class_indices[learner.batches.order(0)]
    take_steps(learner)
    changed = {k for k, part in learner.net.state_dict().items() if not part.equal(before[k])}
    assert changed - {"head.bias"} == {"head.weight", "additions.0.scale"}
    assert learner.net.head.weight[:3].equal(before["head.weight"][:3])
    assert drawn[:20].view(5, 4).sort(0).values.T.tolist() == [[0, 1, 2, 3, 4]] * 4


def test_a_task_of_small_classes_gets_the_second_stage_alone():
    learner, _ = second_task("lucir_lws", steps=0)
    assert [stage.name for stage in learner.stages] == ["lws"]
    learner, _ = second_task("lucir_lws", "strategy.lws_alone_up_to=5", steps=0)
    assert [stage.name for stage in learner.stages] == ["", "lws"]


def test_lucirs_further_views_are_scaled_like_the_image_itself():
    learner, batch = second_task("lucir_lws_muon")
    net, images = learner.net, batch.images
    scales = net.additions[0].scale.detach().copy_(torch.arange(7) + 1)
    further = torch.stack([net.embed(view) for view in further_views(images, mirror=True)]).mean(0)
    expected = scales * (net.head(net.embed(images)) / 4 + 3 * net.head(further) / 4)
    torch.testing.assert_close(net.score(images), expected)


@pytest.mark.parametrize("strategy", ["lucir_lws", "podnet", "bic", "wa", "der_expand", "dgr"])
def test_tasks_of_one_class_and_fewer_exemplars_than_classes_train(strategy, tmp_path):
    stream = single_label_stream([[3], [1, 2], [4]])
    result = train(run_of(strategy, stream=stream, size=2, epochs=1), tmp_path)
    assert (len(result["matrices"]["class_il"]), result["warnings"]) == (3, [])
