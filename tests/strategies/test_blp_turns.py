from dataclasses import replace

import numpy as np
import pytest
import torch
from strategies.test_blp_many import mean_of_views
from torch.nn import functional as F
from toys import experiment, learner_in_task, train
from training.test_continuing import prepared, write_digits

from rcl.base.errors import UserError
from rcl.data.examples import Batch
from rcl.models.method_additions.rotations import each_rotated
from rcl.models.saved import load_model


def by_numpy(images, turn):
    return torch.from_numpy(np.rot90(images.numpy(), turn, axes=(-3, -2)).copy())


def turns_between(images, shown):
    turns = [
        next(turn for turn in range(4) if torch.equal(by_numpy(image, turn), seen))
        for image, seen in zip(images, shown, strict=True)
    ]
    assert len(set(turns)) > 2
    return torch.tensor(turns)


class Turning:
    def __init__(self, net, turn):
        self.net, self.turn = net, turn

    def embed(self, images):
        return self.net.embed(by_numpy(images, self.turn))


def after_task_two(*overrides, **settings):
    learner = learner_in_task(experiment("blp_turns", False, *overrides, **settings), 1)
    for rows in learner.batches:
        learner.training_step(rows)
    learner.strategy.end_task(learner.data)
    return learner


def test_each_image_gets_its_own_turn():
    image = torch.tensor([[1, 2], [3, 4]])[None, :, :, None]
    result = each_rotated(image.repeat(4, 1, 1, 1), torch.tensor([1, 0, 3, 2]))
    assert result.flatten(1).tolist() == [[2, 4, 1, 3], [1, 2, 3, 4], [3, 1, 4, 2], [4, 3, 2, 1]]


def test_the_two_terms_add_up_to_a_cross_entropy_over_pairs_of_class_and_turn():
    learner = learner_in_task(experiment("blp_turns", False), 0)
    net, examples, shown = learner.net, learner.data[:12], []
    batch = Batch(examples.pixels, examples)
    net.register_forward_pre_hook(lambda _, inputs: shown.extend(inputs[0]))
    losses, outputs = learner.strategy.losses(batch)

    turns = turns_between(batch.images, shown)
    pooled = outputs.features[:, -net.backbone.features :]
    proxies = net.head.weight[:2].reshape(8, -1)  # of the two classes seen
    logits = F.cosine_similarity(pooled[:, None], proxies, dim=2) / 0.1
    expected = F.cross_entropy(logits, 4 * batch.labels.class_indices + turns)
    torch.testing.assert_close(sum(losses.values()), expected)


@pytest.mark.parametrize("four_views", [False, True])
def test_the_discriminant_reads_the_four_turns_side_by_side(four_views):
    learner = after_task_two(f"strategy.four_views={four_views}", size=500)
    net, shown = learner.net, learner.stream.shown(learner.tasks_so_far(1))
    turning = [Turning(net, turn) for turn in range(4)]
    by_turn = mean_of_views if four_views else Turning.embed
    features = torch.cat([by_turn(each, shown.images) for each in turning], dim=1)
    expected = net.head.readout(features)
    torch.testing.assert_close(net.score(shown.images), expected, atol=1e-2, rtol=1e-3)
    means = torch.stack([features[shown.labels.class_indices == k].mean(0) for k in range(4)])
    torch.testing.assert_close(learner.strategy.discriminant.moments.class_means()[0], means)


def test_an_ablation_blanks_the_features_of_every_turn():
    net = after_task_two("strategy.multilayer=false").net
    sizes = net.head.readout.weight.abs().amax(0).view(4, -1)
    assert sizes[:, :-32].max() < 1e-3 * sizes[:, -32:].amax(1).min()


def test_a_continued_run_knows_the_old_classes_and_the_new(tmp_path):
    small = ("backbone=convnet", "backbone.width=8", "dataset.image_size=8")
    short = ("epochs=8", "augmentation=none", "strategy.four_views=false", *small)
    old, new = write_digits(tmp_path / "old", [0, 1]), write_digits(tmp_path / "new", [2, 3])
    train(prepared(old, "strategy=blp_turns", *short), tmp_path / "first")
    result = train(prepared(new, f"continue_from={tmp_path / 'first'}"), tmp_path / "next")
    assert min(result["matrices"]["class_il"][-1]) > 0.7
    assert len(load_model(tmp_path / "next" / "model.pt").additions) == 1


def test_oblong_images_are_refused():
    learner = learner_in_task(experiment("blp_turns", False), 0)
    with pytest.raises(UserError, match="needs square images, and these are 8 by 6 pixels"):
        learner.strategy.start_task(replace(learner.data, images=learner.data.images[:, :6]))
