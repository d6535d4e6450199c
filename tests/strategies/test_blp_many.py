import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from toys import experiment, learner_in_task, logged, shipped, train
from training.test_continuing import prepared, write_digits

from rcl.base.errors import UserError
from rcl.config.build import build
from rcl.conformance.toys import single_label_stream
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.models.saved import load_model


def network(backbone):
    head = HeadSpec("readout", 0.1, layers="blocks")
    classes = {"class_names": "abc", "multi_label": False}
    return Network(backbone, head, mean=[0.5] * 3, std=[0.2] * 3, side=32, **classes).eval()


def before_the_end_of_task_two(*overrides, **settings):
    learner = learner_in_task(experiment("blp_many", False, *overrides, **settings), 1)
    for rows in learner.batches:
        learner.training_step(rows)
    return learner


def mean_of_views(net, images):
    """The enlarged view is Pillow's."""
    side = images.shape[1]
    margin = round(side / 10)
    planes = images[:, margin:-margin, margin:-margin].movedim(3, 1).flatten(0, 1).float().numpy()
    resized = [Image.fromarray(plane).resize((side, side), Image.BILINEAR) for plane in planes]
    enlarged = torch.from_numpy(np.stack(resized)).unflatten(0, (len(images), -1)).movedim(1, 3)
    return sum(net.embed(view) + net.embed(view.flip(2)) for view in (images, enlarged)) / 4


def test_the_head_reads_the_root_of_every_blocks_mean_and_trains_on_the_last():
    net = copy.deepcopy(network(BackboneSpec("resnet32", 16)))  # as a teacher is made
    images = torch.randint(256, (2, 32, 32, 3))
    maps, means, centres = net.backbone.stages[0][:3](net.normalised(images)), [], []
    for stage in net.backbone.stages:
        for block in stage[-5:]:
            maps = block(maps)
            means.append(maps.mean((2, 3)))
            centres.append(maps[:, :, 2:6, 2:6].mean((2, 3)))
    roots = [(mean / mean.sum(1, keepdim=True)).sqrt() for mean in centres[-5:] + means]
    expected = torch.cat([*roots, F.normalize(means[-1])], dim=1)
    assert expected.shape[1] == 944
    torch.testing.assert_close(net.embed(images), expected)
    cosines = F.cosine_similarity(means[-1][:, None], net.head.weight, dim=2)
    torch.testing.assert_close(net(images).logits, cosines / 0.1)


@pytest.mark.parametrize(
    "backbone", [BackboneSpec("resnet18", 8), BackboneSpec("timm", model="test_vit", input_size=32)]
)
def test_silent_and_negative_channels_give_finite_features_and_gradients(backbone):
    net = network(backbone)
    outputs = net(torch.randint(256, (2, 8, 8, 3)))
    outputs.logits[:, 0].sum().backward()
    assert (outputs.features <= 0).any()
    assert outputs.features.isfinite().all()
    assert all(weight.grad.isfinite().all() for weight in net.backbone.parameters())


@pytest.mark.parametrize("share", [0, 0.25])
def test_a_later_task_ends_between_its_own_weights_and_the_teachers(share):
    learner = before_the_end_of_task_two(f"strategy.averaging={share}")
    nets = learner.net, learner.strategy.teacher
    trained, earlier = (copy.deepcopy(net.backbone.state_dict()) for net in nets)
    learner.strategy.end_task(learner.data)
    for name in ("stages.0.0.weight", "stages.0.1.running_var"):
        assert not torch.allclose(trained[name], earlier[name])
        expected = (1 - share) * trained[name] + share * earlier[name]
        torch.testing.assert_close(learner.net.backbone.state_dict()[name], expected)


@pytest.mark.parametrize("carried", [True, False])
def test_with_every_image_stored_a_carried_mean_is_the_present_one(carried):
    learner = before_the_end_of_task_two(f"strategy.carry_means={carried}", size=500)
    learner.strategy.end_task(learner.data)
    shown = learner.stream.shown(learner.tasks_so_far(1))
    features, classes = mean_of_views(learner.net, shown.images), shown.labels.class_indices
    present = torch.stack([features[classes == index].mean(0) for index in range(4)])
    errors = (learner.strategy.discriminant.moments.class_means()[0] - present).abs().amax(1)
    assert (errors < 1e-5).tolist() == [carried, carried, True, True]


def test_the_cosine_head_predicts_within_a_task_and_the_discriminant_after_it():
    learner = before_the_end_of_task_two("strategy.four_views=false")
    net, images = learner.net, learner.data.images
    torch.testing.assert_close(net.score(images), net.head(net.embed(images)))
    learner.strategy.end_task(learner.data)
    torch.testing.assert_close(net.score(images), net.head.readout(net.embed(images)))
    assert not net.score(images).softmax(1)[:, 4:].any()


def test_the_discriminant_scores_the_mean_feature_of_four_views():
    learner = before_the_end_of_task_two()
    net, images = learner.net, learner.data.images
    learner.strategy.end_task(learner.data)
    expected = net.head.readout(mean_of_views(net, images))
    torch.testing.assert_close(net.score(images), expected, atol=1e-2, rtol=1e-3)
    assert not torch.allclose(net.head.readout(net.embed(images)), expected, atol=0.1)


@pytest.mark.parametrize("centres", [True, False])
def test_without_centres_only_whole_maps_have_weights(centres):
    toy = experiment("blp_many", False, f"strategy.centres={centres}")
    learner = learner_in_task(replace(toy, backbone=BackboneSpec("resnet32", 8)), 0)
    learner.strategy.end_task(learner.data)
    sizes = learner.net.head.readout.weight.abs()
    assert (sizes[:, : 5 * 32].max() > 1e-3 * sizes.max()) == centres
    assert sizes[:, 5 * 32 : 5 * 32 + 8].max() > 1e-3 * sizes.max()


@pytest.mark.parametrize("multilayer", [True, False])
def test_without_multilayer_only_the_pooled_feature_has_weights(multilayer):
    learner = before_the_end_of_task_two(f"strategy.multilayer={multilayer}")
    learner.strategy.end_task(learner.data)
    sizes = learner.net.head.readout.weight.abs()
    assert (sizes[:, :-32].max() > 1e-3 * sizes[:, -32:].max()) == multilayer


@pytest.mark.slow
def test_a_continued_run_knows_the_old_classes_and_the_new(tmp_path):
    short = ("epochs=2", "augmentation=none", "backbone=convnet", "backbone.width=8")
    old, new = write_digits(tmp_path / "old", [0, 1]), write_digits(tmp_path / "new", [2, 3])
    train(prepared(old, "strategy=blp_many", *short), tmp_path / "first")
    result = train(prepared(new, f"continue_from={tmp_path / 'first'}"), tmp_path / "next")
    assert min(result["matrices"]["class_il"][-1]) > 0.7
    assert len(load_model(tmp_path / "next" / "model.pt").head.readout.weight) == 4


def test_at_the_fields_protocol_it_has_its_network_and_exemplars_and_epochs():
    ours, theirs = (
        shipped(f"strategy={name}", "dataset=cifar100_lt", "protocol=ltcil")
        for name in ("blp_many", "lucir")
    )
    assert all(ours[key] == theirs[key] for key in ("backbone", "buffer", "dataset", "epochs"))


def test_later_tasks_get_their_shares_of_the_epochs_and_the_rate(tmp_path):
    stream = single_label_stream([[2, 2], [2, 2]])
    train(experiment("blp_many", stream=stream, epochs=20, lr=0.01), tmp_path)
    rates = {(1, epoch): 0.01 for epoch in range(1, 21)}
    rates |= {(2, epoch): 0.003 for epoch in range(1, 7)}
    assert logged(tmp_path, "lr") == pytest.approx(rates)


def test_multi_label_data_is_refused():
    strategy = build(shipped("strategy=blp_many"), "strategy")
    with pytest.raises(UserError, match="use strategy=blp"):
        replace(experiment("blp", True), strategy=strategy).learner()
