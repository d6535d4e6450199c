from dataclasses import replace

import pytest
import torch
from strategies.test_blp_many import mean_of_views
from strategies.test_blp_turns import Turning, turns_between
from strategies.test_long_tail_methods import second_task
from torch.nn import functional as F

from rcl.base.errors import UserError


def proxy_cosines(net, features):
    return F.cosine_similarity(features[:, None, None], net.head.weight.view(7, 4, -1), dim=3)


def with_class_scales(*overrides):
    learner, batch = second_task("lucir_lws_turns", *overrides)
    scales = learner.net.additions[0].scale.detach().copy_(torch.arange(7) + 1)
    return learner, batch, scales


def shown_to(net):
    shown = []
    net.register_forward_pre_hook(lambda _, inputs: shown.extend(inputs[0]))
    return shown


@pytest.mark.parametrize("stage", ["first", "lws"])
def test_both_stages_minimise_a_cross_entropy_over_pairs_of_class_and_turn(stage):
    learner, batch, scales = with_class_scales()
    net, strategy, shown = learner.net.eval(), learner.strategy, shown_to(learner.net)
    losses = strategy.seen_class_losses(batch) if stage == "lws" else strategy.losses(batch)[0]
    turns = turns_between(batch.images, shown)
    logits = net.head.scale * scales[:, None] * proxy_cosines(net, net.embed(torch.stack(shown)))
    expected = F.cross_entropy(logits[:, :5].flatten(1), 4 * batch.labels.class_indices + turns)
    torch.testing.assert_close(losses["classification"] + losses["turn"], expected)


def test_the_teacher_and_the_margin_see_each_image_at_its_own_turn():
    learner, batch = second_task("lucir_lws_turns")
    net, shown = learner.net, shown_to(learner.net)
    losses, outputs = learner.strategy.losses(batch)
    turns, targets = turns_between(batch.images, shown), batch.labels.class_indices
    taught = learner.strategy.teacher(torch.stack(shown)).features
    distance = 1 - F.cosine_similarity(outputs.features, taught).mean()
    torch.testing.assert_close(losses["features"], 5 * (3 / 2) ** 0.5 * distance)
    rows = zip(proxy_cosines(net, outputs.features), targets, turns, strict=True)
    hinges = [(0.5 - each[k, turn] + each[3:5, turn]).relu() for each, k, turn in rows if k < 3]
    torch.testing.assert_close(losses["margin"], torch.cat(hinges).mean())


@pytest.mark.parametrize("four_views", [False, True])
def test_each_turn_is_scored_by_its_own_proxies(four_views):
    learner, batch, scales = with_class_scales(f"strategy.four_views={four_views}")
    net, embed = learner.net, mean_of_views if four_views else Turning.embed
    cosines = [proxy_cosines(net, embed(Turning(net, t), batch.images))[..., t] for t in range(4)]
    if four_views:  # the upright image's own score weighs a quarter, as without the turns
        plain = net.embed(batch.images)
        further = 4 * mean_of_views(net, batch.images) - plain
        cosines[0] = (proxy_cosines(net, plain) + 3 * proxy_cosines(net, further))[..., 0] / 4
    expected = net.head.scale * scales * torch.stack(cosines).mean(0)
    torch.testing.assert_close(net.score(batch.images), expected)


def test_oblong_images_are_refused():
    learner, _ = second_task("lucir_lws_turns")
    with pytest.raises(UserError, match=r"needs square images.* strategy=lucir_lws_muon"):
        learner.strategy.start_task(replace(learner.data, images=learner.data.images[:, :, :6]))
