"""Each loss and head against its definition, on a small random transformer."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis
from sklearn.linear_model import Ridge
from torch.nn import functional as F
from toys import classes, close_to, experiment, learner_in_task, terms

from rcl.base.errors import UserError
from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import rehearse
from rcl.data.examples import Batch
from rcl.discriminant.solver import best_penalty
from rcl.models.backbones import BackboneSpec
from rcl.strategies.inflora import grown
from rcl.strategies.slca import alignment_loss, gaussian_of


def run_of(strategy, *overrides):
    stream = single_label_stream(side=32)
    settings = {"optimizer": "adam", "lr": 0.01, "epochs": 1, "augmentation": "none"}
    uncropped = [] if strategy == "air" else ["strategy.test_crop=null"]
    run = experiment(strategy, False, *uncropped, *overrides, stream=stream, **settings)
    return replace(run, backbone=BackboneSpec("timm", model="test_vit"))


def second_task(strategy, *overrides):
    learner = learner_in_task(run_of(strategy, *overrides), 1)
    before = {name: part.clone() for name, part in learner.net.state_dict().items()}
    for rows in learner.batches:
        learner.training_step(rows)
    source = learner.data[::3]
    return learner, Batch(source.images, source), before


def bare_model(net):
    """The same weights, without any hook."""
    backbone = net.backbone_spec.build(3, 32)
    backbone.load_state_dict(net.backbone.state_dict())
    return backbone.stages[0].model.eval()


def with_prefixes(model, maps, prefixes):
    """The class token of one image, with attention written out. A prefix is [2, length, width]."""
    tokens = model._pos_embed(model.patch_embed(maps[None]))[0]
    for number, block in enumerate(model.blocks):
        query, key, value = block.attn.qkv(block.norm1(tokens)).chunk(3, dim=1)
        if number in prefixes:
            key, value = (
                torch.cat([prefixes[number][0], key]),
                torch.cat([prefixes[number][1], value]),
            )
        heads = zip(
            *(each.chunk(block.attn.num_heads, dim=1) for each in (query, key, value)), strict=True
        )
        mixed = [(q @ k.T / math.sqrt(q.shape[1])).softmax(1) @ v for q, k, v in heads]
        tokens = tokens + block.attn.proj(torch.cat(mixed, dim=1))
        tokens = tokens + block.mlp(block.norm2(tokens))
    return model.norm(tokens)[0]


def test_l2p_reads_the_outputs_of_the_nearest_prompts():
    learner, batch, _ = second_task("l2p")
    net, pool, model = learner.net, learner.net.additions[0], bare_model(learner.net)
    maps = net.normalised(batch.images)
    cosines = F.cosine_similarity(model(maps)[:, None], pool.keys, dim=2)

    def features(nearest):
        tokens = model._pos_embed(model.patch_embed(maps))
        prompted = torch.cat([pool.prompts[nearest].flatten(1, 2), tokens], dim=1)
        return model.norm(model.blocks(prompted))[:, :25].mean(1)

    own = cosines.argsort(1, descending=True)[:, :5]
    torch.testing.assert_close(net.embed(batch.images), features(own), atol=1e-4, rtol=0)
    voted = sorted(range(10), key=lambda key: -(own == key).sum())[:5]
    logits = net.head(features(torch.tensor([voted] * len(maps))))
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(logits[:, 2:4], classes(batch) - 2),
        keys=-0.1 * cosines[:, voted].sum(1).mean(),
    )


def test_dualprompt_trains_its_tasks_expert_and_predicts_with_the_nearest():
    learner, batch, before = second_task("dualprompt")
    net, pool, model = learner.net, learner.net.additions[0], bare_model(learner.net)
    maps = net.normalised(batch.images)
    assert (pool.keys != before["additions.0.keys"]).any(1).tolist() == [False, True, False]
    pool.keys.data[[0, 2]] = model(maps)[:2].detach()  # the last task's key must not count yet
    cosines = F.cosine_similarity(model(maps)[:, None], pool.keys[:2], dim=2)

    def features(tasks):
        general = {block: prefix.weight for block, prefix in enumerate(pool.fixed)}
        prefixes = [general | dict(enumerate(pool.prompts[task], start=2)) for task in tasks]
        return torch.stack(
            [with_prefixes(model, *pair) for pair in zip(maps, prefixes, strict=True)]
        )

    torch.testing.assert_close(
        net.embed(batch.images), features(cosines.argmax(1)), atol=1e-4, rtol=0
    )
    logits = net.head(features([1] * len(maps)))
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(logits[:, 2:4], classes(batch) - 2),
        keys=-0.1 * cosines[:, 1].mean(),
    )


def test_coda_sums_the_components_so_far_and_trains_its_own_share():
    learner, batch, before = second_task("coda_prompt", "strategy.pool_size=6")
    net, pool, model = learner.net, learner.net.additions[0], bare_model(learner.net)
    maps = net.normalised(batch.images)[0]
    query = model(maps[None])[0]
    prefixes = {
        block: sum(
            F.cosine_similarity(query * pool.attention[c, block], pool.keys[c, block], dim=0)
            * pool.prompts[c, block]
            for c in range(4)
        )
        for block in range(5)
    }
    expected = with_prefixes(model, maps, prefixes)
    torch.testing.assert_close(net.embed(batch.images)[0], expected, atol=1e-4, rtol=0)
    keys = before["additions.0.keys"]
    assert (pool.keys != keys).flatten(1).any(1).nonzero().flatten().tolist() == [2, 3]
    torch.testing.assert_close(keys[2:4, 0] @ keys[:4, 0].T, torch.eye(4)[2:])


@pytest.mark.parametrize("strategy", ["l2p", "dualprompt", "coda_prompt", "inflora", "fecam"])
def test_a_convolutional_backbone_is_refused(strategy):
    with pytest.raises(UserError, match="needs a transformer"):
        experiment(strategy).learner().begin(0)


def test_inflora_reads_only_the_new_inputs_directions_outside_the_old_subspace():
    learner, _, before = second_task("inflora", "strategy.rank=3")
    net, subspace = learner.net, learner.strategy.subspaces[0].numpy()
    model = bare_model(net)
    tokens = model._pos_embed(model.patch_embed(net.normalised(learner.data.images)))
    inputs = model.blocks[0].norm1(tokens).flatten(0, 1).detach().numpy()
    moment = (np.eye(64) - subspace @ subspace.T) @ inputs.T @ inputs
    leading = np.linalg.svd(moment)[0][:, :3]
    for update in net.additions[1].updates[:2]:
        down = update.down.weight.numpy()
        assert abs(down @ leading) == pytest.approx(np.eye(3) / math.sqrt(3), abs=1e-3)
    changed = {k for k, part in net.state_dict().items() if not part.equal(before[k])}
    assert {k for k in changed if not k.startswith("head")} == {
        f"additions.1.updates.{number}.up.weight" for number in range(12)
    }


@pytest.mark.parametrize(("share", "columns"), [(0.5, 1), (0.9, 3), (0.99, 4)])
def test_the_subspace_grows_to_its_share_of_the_squared_singular_values(share, columns):
    # The squares are 16, 9, 4 and 1 of 30, and the first is covered.
    subspace = grown(torch.eye(4)[:, :1], torch.diag(torch.tensor([4.0, 3, 2, 1])), share)
    assert subspace.abs().equal(torch.eye(4)[:, :columns])


def test_inflora_takes_its_directions_from_augmented_images():
    def directions(augmentation):
        run = run_of("inflora")
        run.settings.augmentation = augmentation
        return learner_in_task(run, 0).net.additions[-1].updates[0].down.weight

    assert not torch.allclose(directions("none"), directions(lambda images: 255 - images))


def test_the_test_crop_enlarges_the_middle_and_only_outside_training():
    plain, cropping = run_of("slca"), run_of("slca")
    cropping.strategy.test_crop = 0.8
    nets = [run.learner().net for run in (plain, cropping)]
    images = plain.stream.train.pixels[:4]
    enlarged = F.interpolate(images.permute(0, 3, 1, 2).float(), 40, mode="bicubic", antialias=True)
    middle = enlarged[:, :, 4:36, 4:36].permute(0, 2, 3, 1)
    torch.testing.assert_close(nets[1].embed(images), nets[0].embed(middle), atol=1e-4, rtol=0)
    torch.testing.assert_close(nets[1](images).features, nets[0](images).features)


@pytest.mark.parametrize("strategy", ["l2p", "dualprompt", "coda_prompt", "inflora", "slca"])
def test_a_linear_head_starts_at_zero(strategy):
    assert not any(each.any() for each in run_of(strategy).learner().net.head.parameters())


def test_air_searches_its_ridge_once_and_then_is_air_with_that_ridge():
    searched = rehearse(run_of("air"))
    first = learner_in_task(run_of("air"), 0).strategy.chosen_ridge
    assert searched.strategy.chosen_ridge == first
    given = rehearse(run_of("air", f"strategy.ridge={first:.10f}"))
    torch.testing.assert_close(searched.net.head.readout.weight, given.net.head.readout.weight)


def test_slca_keeps_each_classs_gaussian():
    features = torch.randn(9, 4)
    mean, factor = gaussian_of(features)
    assert (factor @ factor.T).numpy() == pytest.approx(
        np.cov(features.T) + 1e-4 * np.eye(4), abs=1e-5
    )
    assert mean.equal(features.mean(0))


def test_slca_divides_logits_by_their_mean_norm_over_the_tasks():
    logits, tasks = (
        torch.tensor([[3.0, 4, 1, 99]]),
        torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 0]]),
    )
    expected = F.cross_entropy(logits[:, :3] / (0.1 * (5 + 1) / 2), torch.tensor([0]))
    assert alignment_loss(logits, torch.tensor([0]), tasks) == pytest.approx(expected)


def test_slca_predicts_with_the_aligned_head_and_trains_on_from_the_other():
    learner, _, _ = second_task("slca")
    assert [group["initial_lr"] for group in learner.optimizer.param_groups] == [0.01, 0.0001]
    trained = learner.net.head.weight.clone()
    learner.strategy.end_task(learner.data)
    assert not learner.net.head.weight.equal(trained)
    learner.strategy.draws = 4000
    features, drawn = learner.strategy.drawn()
    mean = learner.strategy.gaussians[0][1]
    assert features[drawn == 0].mean(0) @ mean / (mean @ mean) == pytest.approx(0.95, abs=0.01)
    learner.begin(2)
    assert learner.net.head.weight.equal(trained)


def seen_features(learner):
    data = learner.stream.train
    return learner.net.embed(data.images).double().numpy(), data.labels.values.numpy()


def test_ranpac_adapts_once_and_ends_as_one_ridge_regression():
    steps = []
    learner = rehearse(run_of("ranpac_adapter"), lambda learner: steps.append(len(learner.batches)))
    features, targets = seen_features(learner)
    hidden = np.maximum(features @ learner.net.head.readout.feature_map.projection.numpy(), 0)
    expected = Ridge(learner.strategy.penalty, fit_intercept=False, solver="svd").fit(
        hidden, targets
    )
    scores = learner.net.score(learner.stream.train.images)
    assert scores.numpy() == pytest.approx(expected.predict(hidden), abs=0.01)
    assert steps == [5, 0, 0]


def test_ranpacs_adapter_reads_the_tokens_before_the_norm():
    learner, _, _ = second_task("ranpac_adapter")
    adapter, tokens = learner.net.additions[0].bottlenecks[0].eval(), torch.randn(1, 5, 64)
    block = bare_model(learner.net).blocks[0]
    middle = tokens + block.attn(block.norm1(tokens))
    beside = 0.1 * adapter.up(adapter.down(middle).relu())
    adapted = learner.net.backbone.stages[0].model.blocks[0](tokens)
    assert beside.any()
    torch.testing.assert_close(adapted, middle + block.mlp(block.norm2(middle)) + beside)


@pytest.mark.parametrize("rows", [20, 200])
def test_the_penalty_is_scikit_learns_best_on_the_held_out_fifth(rows):
    hidden, penalties = torch.randn(rows, 30), [10.0**power for power in range(-2, 5)]
    targets, fitted = hidden[:, :2] + 2 * torch.randn(rows, 2), rows * 4 // 5

    def error(penalty):
        fit = Ridge(penalty, fit_intercept=False).fit(hidden[:fitted], targets[:fitted])
        return ((fit.predict(hidden[fitted:]) - targets[fitted:].numpy()) ** 2).sum()

    assert best_penalty(hidden, targets, fitted, penalties) == min(penalties, key=error)


def test_air_is_one_ridge_regression_in_which_classes_weigh_the_same():
    learner = rehearse(run_of("air"))
    features, targets = seen_features(learner)
    hidden = np.maximum(features @ learner.net.head.readout.feature_map.projection.numpy(), 0)
    weights = 1 / targets.sum(0)
    expected = Ridge(0.1, fit_intercept=False).fit(
        hidden, targets, targets @ weights / weights.mean()
    )
    assert learner.net.head.readout.weight.numpy() == pytest.approx(expected.coef_, abs=1e-3)


def test_fecam_scores_by_scipys_mahalanobis_distance():
    learner = rehearse(run_of("fecam"))
    features, targets = seen_features(learner)
    own = features[targets[:, 3] == 1]
    precision = np.linalg.pinv(np.corrcoef(np.cov(own.T) + 100 * np.eye(64)), rtol=1e-10)
    image, mean = (each / np.linalg.norm(each) for each in (features[0], own.mean(0)))
    score = learner.net.score(learner.stream.train.images)[0, 3].item()
    assert score == pytest.approx(-(mahalanobis(image, mean, precision) ** 2), rel=1e-3)
