import pytest
import torch
from toys import experiment, shipped, train

from rcl.models.saved import load_model


def scores_of(folder, strategy, multi_label, *overrides):
    trial = experiment(strategy, multi_label, *overrides)
    result = train(trial, folder)
    assert not any("refuse" in warning for warning in result["warnings"])
    net, images = load_model(folder / "model.pt"), trial.stream.train.images
    return net, images, net.score(images)


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_frozen_part_is_bda_and_the_adapted_part_has_trained(tmp_path, multi_label):
    bda, images, frozen = scores_of(tmp_path / "bda", "bda", multi_label)
    net, _, scores = scores_of(tmp_path / "blp", "blp_pretrained", multi_label)
    twin = net.additions[0]
    torch.testing.assert_close(twin.net.score(images), frozen)
    adapted = net.head.predict(net.embed(images))
    torch.testing.assert_close(scores, 0.75 * frozen + twin.weights[1] * adapted)
    assert 0 < twin.weights[1] <= 0.25
    assert not net.backbone.stages[0][0].weight.equal(bda.backbone.stages[0][0].weight)


def test_the_adapted_part_leads_by_a_bounded_margin(tmp_path, monkeypatch):
    monkeypatch.setattr("rcl.strategies.blp.classifiers.ADAPTED_LEAD", 0.5)
    net = scores_of(tmp_path, "blp_pretrained", False)[0]
    scores = net.additions[0].weights[1] * net.head.predict(net.head.means)
    assert (scores.diagonal() - scores.mean(1)).mean().item() == pytest.approx(0.25 * 0.5, rel=1e-3)


def test_it_brings_its_recipe_and_leaves_blps_alone():
    config, plain = (shipped(f"strategy={name}") for name in ("blp_pretrained", "blp"))
    assert (config["lr"], config["augmentation"]["scale"]) == (2e-4, [0.5, 1.0])
    assert config["backbone"]["pretrained"]
    assert plain["strategy"]["adapted_share"] is None
