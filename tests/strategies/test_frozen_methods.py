from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid
from torch.nn.functional import normalize
from toys import experiment, results, train

from rcl.conformance.toys import multi_label_stream, single_label_stream
from rcl.models.saved import load_model

SMALL = {"ncm": (), "ranpac": ("strategy.features=32",)}


def trained(tmp_path, name, multi_label=False, stream=None):
    trial = experiment(name, multi_label, *SMALL[name], stream=stream)
    before = trial.learner().net.backbone.state_dict()
    assert train(trial, tmp_path)["cost"]["steps"] == 0
    net = load_model(tmp_path / "model.pt")
    assert all(before[key].equal(part) for key, part in net.backbone.state_dict().items())
    return trial.stream, net


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
def test_ncm_keeps_each_classs_mean_direction(tmp_path):
    stream, net = trained(tmp_path, "ncm")
    features, classes = normalize(net.embed(stream.train.images)), stream.train.labels.values
    centroids = torch.tensor(NearestCentroid().fit(features, classes.argmax(1)).centroids_).float()
    expected = features @ normalize(centroids).T / 0.1
    assert torch.allclose(net.score(stream.train.images), expected, atol=1e-4)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("multi_label", [False, True])
def test_the_model_is_the_same_however_the_images_are_dealt(tmp_path, name, multi_label):
    stream = multi_label_stream() if multi_label else single_label_stream()
    classes, rows = tuple(range(len(stream.class_names))), stream.members(stream.tasks[:2])
    shuffled, heads = rows[torch.randperm(len(rows))], []
    for parts in ([rows], shuffled.tensor_split([2, 5, 15])):
        tasks = tuple(replace(stream.tasks[0], classes=classes, members=part) for part in parts)
        _, net = trained(
            tmp_path / str(len(tasks)), name, multi_label, replace(stream, tasks=tasks)
        )
        heads.append(net.head.state_dict())
    torch.testing.assert_close(*heads, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("sizes", [((6, 6), (6, 6)), ((12, 4), (3, 6))], ids=["even", "long tail"])
def test_ranpac_is_ridge_regression_on_classes_of_equal_weight_and_spread(tmp_path, sizes):
    stream, net = trained(tmp_path, "ranpac", stream=single_label_stream(sizes))
    features = net.head.feature_map(net.embed(stream.train.images)).double().numpy()
    classes = stream.train.labels.class_indices.numpy()
    means = np.stack([features[classes == index].mean(0) for index in range(4)])
    # Every class gets the deviations of all images from their own classes' means.
    samples = np.concatenate([mean + features - means[classes] for mean in means])
    penalty = experiment("ranpac").strategy.ridge * np.mean(np.sum(samples**2, axis=0))
    ridge = Ridge(penalty, fit_intercept=False).fit(samples, np.eye(4).repeat(len(features), 0))
    scores = net.score(stream.train.images).numpy()
    assert scores * 0.1 == pytest.approx(ridge.predict(features), abs=1e-4)


@pytest.mark.parametrize("name", SMALL)
def test_a_multi_label_boundary_lies_between_the_shown_positives_and_negatives(tmp_path, name):
    stream, net = trained(tmp_path, name, True)
    shown = stream.shown([stream.tasks[2]])
    scores, positive = net.score(shown.images)[:, 2], shown.labels.positive[:, 2]
    assert scores[positive].mean() > 0 > scores[~positive].mean()


def test_training_settings_do_not_apply_and_a_random_backbone_is_remarked_on(command):
    status, _, err = command("strategy=ncm", "lr=0.1")
    assert (status, "takes no steps" in err) == (2, True)
    _, out, _ = command("strategy=ncm")
    assert "random here" in out
    assert results()[0]["summary"]["class_il"] > 0.5
