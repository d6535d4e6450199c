import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, precision_recall_curve

from rcl.discriminant.moments import Moments
from rcl.discriminant.multi_label import Detectors, held_out
from rcl.discriminant.single_label import Discriminant, by_angle, by_distance
from rcl.discriminant.solver import SHRINKAGES, Spectrum


def moments_of(features, positive, folds=32):
    moments = Moments(features.shape[1], positive.shape[1], folds)
    rows, classes = positive.nonzero().T
    moments.add_images(features)
    moments.add_positives(features[rows], classes, rows)
    return moments


def gaussians(means, sizes, mixing=None):
    classes = torch.arange(len(means)).repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(classes), means.shape[1])
    features = means[classes] + (noise if mixing is None else noise @ mixing)
    return features, torch.eye(len(means))[classes].bool()


def fitted(means, sizes, mixing=None):
    return Discriminant(moments_of(*gaussians(means, sizes, mixing))).fit(SHRINKAGES)


def on_new_images(fit, means, mixing=None):
    """The probabilities, and where the answer is right."""
    features, positive = gaussians(means, [1000] * len(means), mixing)
    probabilities = (features @ fit.weight.T + fit.bias).softmax(1)
    return probabilities, probabilities.argmax(1) == positive.int().argmax(1)


@given(st.lists(st.integers(0, 40), max_size=5), st.floats(0, 100))
def test_the_moments_are_numpys_however_the_images_are_cut(cuts, offset):
    features = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)) + offset
    moments = Moments(3, 1, 1)
    for part in features.tensor_split(sorted(cuts)):
        moments.add_images(part)
    assert moments.mean.numpy() == pytest.approx(features.mean(0).numpy(), abs=1e-4)
    assert moments.scatter.numpy() / 39 == pytest.approx(np.cov(features.T), abs=1e-4)


@given(st.lists(st.integers(0, 9), min_size=2, max_size=5).filter(any), st.integers(0, 99))
def test_moved_classes_have_the_moments_of_moved_images(sizes, seed):
    torch.manual_seed(seed)
    means, shifts = torch.randn(2, len(sizes), 3)
    features, positive = gaussians(means, sizes)
    moments = moments_of(features, positive)
    moments.move_classes(shifts)
    expected = moments_of(features + positive.float() @ shifts, positive)
    torch.testing.assert_close(vars(moments), vars(expected), atol=1e-3, rtol=1e-4)


def test_by_angle_alone_the_scores_are_0_at_the_centre_of_the_means():
    features, positive = gaussians(torch.tensor([[-4.0, 0], [0, 0], [4, 0]]), [30, 30, 30])
    discriminant = Discriminant(moments_of(features, positive))
    for only, is_zero in ((by_angle, True), (None, False)):
        fit = discriminant.fit(SHRINKAGES, only)
        assert ((fit.weight @ features.mean(0) + fit.bias).abs().max() < 1e-3) == is_zero


def test_with_many_images_it_is_scikit_learns_discriminant_with_equal_priors(monkeypatch):
    monkeypatch.setattr("rcl.discriminant.single_label.by_angle", by_distance)
    means, mixing = torch.randn(3, 4), torch.eye(4) + 0.3 * torch.randn(4, 4)
    features, positive = gaussians(means, [9000, 3000, 1000], mixing)
    fit = Discriminant(moments_of(features, positive)).fit([1e-6])
    theirs = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(features, positive.int().argmax(1))
    ours = (features @ fit.weight.T + fit.bias).argmax(1).numpy()
    assert np.mean(ours == theirs.predict(features)) > 0.998


def test_a_fold_of_one_image_is_scored_as_by_a_fit_without_it():
    features, positive = gaussians(torch.randn(3, 6), [7, 4, 3])
    classes, discriminant = positive.int().argmax(1), Discriminant(moments_of(features, positive))
    products, lengths, *_ = discriminant.held_out(discriminant.spectrum.precisions(0.5))
    ridge = 0.5 * discriminant.spectrum.variances.mean() * torch.eye(6)
    for row in range(14):
        rest, their_classes = features[torch.arange(14) != row], classes[torch.arange(14) != row]
        means = torch.stack([rest[their_classes == index].mean(0) for index in range(3)])
        residuals, centred = rest - means[their_classes], means - means.mean(0)
        directions = centred @ torch.linalg.inv(residuals.T @ residuals / (14 - 3) + ridge)
        expected = directions @ (features[row] - means.mean(0))
        torch.testing.assert_close(products[row], expected, atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(
            lengths[row], (directions * centred).sum(1), atol=1e-3, rtol=1e-3
        )


def test_the_tail_is_not_passed_over_and_the_probabilities_are_calibrated():
    means = 0.25 * torch.randn(12, 200)
    fit = fitted(means, [300] * 6 + [8] * 6)
    probabilities, is_right = on_new_images(fit, means)
    assert probabilities.amax(1).mean() == pytest.approx(is_right.float().mean().item(), abs=0.06)
    # The plain nearest mean gives the tail about a quarter of the answers.
    assert (probabilities.argmax(1) >= 6).float().mean() == pytest.approx(0.5, abs=0.1)


def test_the_shrinkage_follows_the_data():
    means = 0.15 * torch.randn(6, 150)
    few_images, nuisance = fitted(means, [15] * 6), torch.ones(150)
    nuisance[:30] = 8
    assert few_images.shrinkage >= 10 * fitted(means, [600] * 6, nuisance.diag()).shrinkage


def test_a_class_between_two_others_is_found():
    grades = torch.tensor([[-4.0, 0], [0, 0], [4, 0]])
    assert on_new_images(fitted(grades, [300, 100, 30]), grades)[1].float().mean() > 0.95


@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.sampled_from([0.0, 1e-6, 1.0]))
def test_the_fewest_images_give_finite_scores_and_are_recognised(sizes, noise):
    torch.manual_seed(0)
    means = 20 * torch.eye(5)[: len(sizes)]
    features, positive = gaussians(means, sizes, noise * torch.eye(5))
    features = torch.nn.functional.normalize(features)
    moments = moments_of(features, positive)
    for fit in (
        Discriminant(moments).fit(SHRINKAGES),
        Detectors(moments, 0 * means[:, 0]).fit([1]),
    ):
        scores = features @ fit.weight.T + fit.bias
        assert scores.isfinite().all()
        if fit.thresholds is None:
            assert scores.argmax(1).equal(positive.int().argmax(1))


def tagged(images, directions):
    positive = torch.rand(images, 3) < torch.tensor([0.4, 0.1, 0.04])
    return positive.float() @ directions + torch.randn(images, directions.shape[1]), positive


def test_a_detector_has_the_direction_of_a_ridge_regression():
    features, positive = tagged(300, torch.randn(3, 8))
    fit = Detectors(moments_of(features, positive, 1), torch.zeros(3)).fit([2.0])
    penalty = 2 * 300 * float(features.var(0, correction=0).mean())
    theirs = torch.tensor(Ridge(penalty).fit(features, positive.float()).coef_).float()
    assert torch.cosine_similarity(fit.weight, theirs).tolist() == pytest.approx([1] * 3, abs=1e-4)


def test_the_moments_foretell_the_scores_of_new_images():
    directions = 0.15 * torch.randn(3, 300)
    (features, positive), (new, truth) = tagged(3000, directions), tagged(40_000, directions)
    moments = moments_of(features, positive, 1)
    spectrum, (means, sizes) = Spectrum.of(moments.scatter / 3000), moments.class_means()
    means = (means - moments.mean) @ spectrum.axes
    foretold = held_out(means, sizes.double() / 3000, spectrum, 0.1, 3000)
    scores = (new - moments.mean) @ spectrum.axes @ (means * spectrum.precisions(0.1)).T
    for index in range(3):
        own = scores[truth[:, index], index]
        assert foretold.positives[index] == pytest.approx(own.mean().item(), rel=0.15)
        assert foretold.variance[index] == pytest.approx(scores[:, index].var().item(), rel=0.15)


def test_detectors_are_calibrated_and_their_thresholds_are_near_the_best():
    directions = 0.25 * torch.randn(3, 30)
    fit = Detectors(moments_of(*tagged(4000, directions), 1), torch.zeros(3)).fit(SHRINKAGES)
    features, truth = tagged(20_000, directions)
    probabilities = (features @ fit.weight.T + fit.bias).sigmoid()
    for low in (0.0, 0.2, 0.4, 0.6):
        cells = (low <= probabilities) & (probabilities < low + 0.2)
        assert probabilities[cells].mean() == pytest.approx(truth[cells].numpy().mean(), abs=0.06)
    for scores, labels, threshold in zip(probabilities.T, truth.T, fit.thresholds, strict=True):
        precision, recall, _ = precision_recall_curve(labels, scores)
        best = np.max(2 * precision * recall / (precision + recall + 1e-9))
        assert f1_score(labels, scores >= threshold) > best - 0.03


def test_folds_are_joined_as_if_there_had_always_been_fewer():
    features, positive = gaussians(torch.randn(2, 3), [70, 9])
    grown, direct = Moments(3, 5, 4), moments_of(features, positive, 4)
    grown.load_state_dict(moments_of(features, positive).state_dict())
    torch.testing.assert_close((grown.sums[:2], grown.counts[:2]), (direct.sums, direct.counts))
    assert grown.present.tolist() == [0, 1]
