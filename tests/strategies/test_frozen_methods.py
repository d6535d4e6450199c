import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid
from torch.nn.functional import normalize
from toys import experiment, results, train

from rcl.check import main
from rcl.models.saved import load_model

SMALL = {"ncm": (), "ranpac": ("strategy.features=32",)}


def trained(tmp_path, name, multi_label=False):
    trial = experiment(name, multi_label, *SMALL[name])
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


def test_ranpac_task_by_task_is_one_class_weighted_ridge_regression(tmp_path):
    stream, net = trained(tmp_path, "ranpac")
    features = net.head.project(net.embed(stream.train.images)).double().numpy()
    targets = stream.train.labels.values.numpy()
    weights = (targets / targets.sum(0)).sum(1)
    penalty = experiment("ranpac").strategy.ridge * np.mean(weights @ features**2)
    ridge = Ridge(penalty, fit_intercept=False).fit(features, targets, weights)
    scores = net.score(stream.train.images).numpy()
    assert scores * 0.1 == pytest.approx(ridge.predict(features), abs=1e-4)


@pytest.mark.parametrize("name", SMALL)
def test_a_multi_label_boundary_lies_between_the_shown_positives_and_negatives(tmp_path, name):
    stream, net = trained(tmp_path, name, True)
    shown = stream.shown([stream.tasks[2]])
    scores, positive = net.score(shown.images)[:, 2], shown.labels.positive[:, 2]
    assert scores[positive].mean() > 0 > scores[~positive].mean()


@pytest.mark.parametrize("name", SMALL)
def test_they_pass_the_checks(name):
    assert main([f"strategy={name}", *SMALL[name]]) == 0


def test_training_settings_do_not_apply_and_a_random_backbone_is_remarked_on(command):
    status, _, err = command("strategy=ncm", "lr=0.1")
    assert (status, "takes no steps" in err) == (2, True)
    _, out, _ = command("strategy=ncm")
    assert "random here" in out
    assert results()[0]["summary"]["class_il"] > 0.5
