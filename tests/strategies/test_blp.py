import numpy as np
import pytest
import torch
from sklearn.covariance import ShrunkCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from torch.nn import functional as F
from toys import classes, close_to, experiment, learner_in_task, mid_task, terms, train

from rcl.base.errors import UserError
from rcl.data.labels import INFERRED, OBSERVED, UNKNOWN
from rcl.models.heads.fitted import DiscriminantHead
from rcl.models.saved import load_model


def test_single_label_terms_from_their_definitions():
    learner, batch, (replay, _) = mid_task("blp")
    images = torch.cat([batch.images, replay.images])
    student, teacher = (
        F.cosine_similarity(net(images).features[:, None], net.head.weight, dim=2) / 0.1
        for net in (learner.net, learner.strategy.teacher)
    )
    p, q = (teacher[:, :2] / 2).softmax(1), (student[:, :2] / 2).softmax(1)
    assert terms(learner, batch) == close_to(
        observed=F.cross_entropy(student[:, :4], classes(batch, replay)),
        propagated=4 * (p * (p / q).log()).sum(1).mean(),
    )


def test_multi_label_terms_from_their_definitions():
    learner, batch, (memory, _) = mid_task("blp", True, task=2)
    logits = learner.net(torch.cat([batch.images, memory.images])).logits
    bce = F.binary_cross_entropy_with_logits
    guesses = learner.strategy.teacher.score(batch.images).sigmoid()
    assert terms(learner, batch) == close_to(
        observed=bce(
            torch.cat([logits[:4, 2:4], logits[4:, :2]]),
            torch.cat([batch.labels.values[:, 2:4], memory.labels.values[:, :2]]),
        ),
        propagated=bce(logits[:4, :2], guesses[:, :2]),
        absent=0.15 * bce(logits[4:, 2:4], torch.zeros(4, 2)),
    )


@pytest.mark.parametrize("on", [True, False])
def test_the_memory_gets_the_new_classes_probabilities(on):
    learner = learner_in_task(experiment("blp", True, f"strategy.propagate={on}", size=99), 2)
    before = learner.buffer.stored.ids.tolist()
    learner.strategy.end_task(learner.data)
    stored = learner.buffer.stored[: len(before)]
    expected = learner.net.score(stored.images).sigmoid()[:, 2:4] * on
    assert torch.allclose(stored.labels.values[:, 2:4], expected, atol=1e-6)
    states = [OBSERVED] * 2 + [INFERRED if on else UNKNOWN] * 2 + [UNKNOWN] * 6
    assert stored.labels.states.unique(dim=0).tolist() == [states]


def test_a_new_class_starts_at_scikit_learns_ridge_regression():
    learner = learner_in_task(experiment("blp", True), 2)
    features = learner.net.embed(learner.data.images).double().numpy()
    # Shrinking by a tenth is a ridge penalty on the other nine tenths.
    ridge = Ridge(alpha=len(features) * features.var(0).mean() / 9)
    ridge.fit(features, learner.data.labels.values[:, 2:4].numpy())
    head, teacher = learner.net.head, learner.strategy.teacher.head
    assert head.weight[2:4].detach().numpy() == pytest.approx(4 * ridge.coef_ / 0.9, abs=0.01)
    assert torch.equal(head.weight[:2], teacher.weight[:2])


def test_the_discriminant_is_scikit_learns_with_equal_priors():
    counts, head = [60, 20, 5], DiscriminantHead(6, 4, 0.1)
    features = {k: F.normalize(torch.randn(n, 6) + torch.randn(6)) for k, n in enumerate(counts)}
    head.fit(features)
    reference = LinearDiscriminantAnalysis(
        "lsqr", priors=[1 / 3] * 3, covariance_estimator=ShrunkCovariance(shrinkage=0.3)
    ).fit(torch.cat([*features.values()]).double(), np.repeat(range(3), counts))
    queries = torch.randn(9, 6)
    expected = reference.predict_proba(F.normalize(queries).double())
    probabilities = head.predict(queries).softmax(1).detach().numpy()
    assert probabilities[:, :3] == pytest.approx(expected, abs=1e-4)
    assert not probabilities[:, 3].any()


def test_the_saved_model_predicts_by_the_discriminant(tmp_path):
    run = experiment("blp")
    result = train(run, tmp_path)
    net, saved = load_model(tmp_path / "model.pt"), np.load(tmp_path / "predictions.npz")
    images = run.stream.scored["default"].images
    assert net.score(images).numpy() == pytest.approx(saved["logits"], abs=1e-2)
    assert not torch.allclose(net.score(images), net.head(net.embed(images)), atol=1)
    teacher = sum(tensor.nbytes for tensor in net.state_dict().values())
    assert result["cost"]["extra_state_bytes"] >= teacher


@pytest.mark.parametrize(
    ("multi_label", "override", "message"),
    [
        (True, "strategy.classifier=cosine", "classifier=linear"),
        (True, "strategy.absence=-1", "absence"),
        (True, "strategy.averaging=0.5", "needs single-label"),
        (False, "strategy.absence=0.1", "needs multi-label"),
        (False, "strategy.rotations=true", "needs strategy.classifier=running"),
    ],
)
def test_a_part_for_the_other_label_type_is_refused(multi_label, override, message):
    with pytest.raises(UserError, match=message):
        experiment("blp", multi_label, override).learner()
