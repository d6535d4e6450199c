"""Moments, the solver and the temperature, against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.covariance import shrunk_covariance
from sklearn.linear_model import Ridge

from rcl.discriminant.moments import Moments
from rcl.discriminant.solver import solve_ridge, solve_shrunk
from rcl.discriminant.temperature import SHIFT_PENALTY, scale_and_shifts


def weighted_sample(seed, images=30):
    random = np.random.default_rng(seed)
    classes = np.arange(images) % 3
    return (
        random.normal(size=(images, 4)) + classes[:, None],
        classes,
        random.uniform(0.1, 2, images),
    )


def moments_in_parts(features, classes, weights, cuts, **options):
    moments = Moments(4, 3, dtype=torch.float64, **options)
    for rows in np.split(np.arange(len(classes)), sorted(cuts)):
        parts = features[rows], np.eye(3)[classes[rows]], weights[rows]
        moments.add(*map(torch.tensor, parts))
    return moments


@given(st.integers(0, 99), st.lists(st.integers(0, 30), max_size=4), st.booleans())
def test_the_scatter_within_classes_is_numpys_however_the_images_come(seed, cuts, centred):
    features, classes, weights = weighted_sample(seed)
    expected = sum(
        np.cov(features[own].T, aweights=weights[own], ddof=0) * weights[own].sum()
        for own in (classes == index for index in range(3))
    )
    moments = moments_in_parts(features, classes, weights, cuts, centred=centred)
    assert moments.within_scatter().numpy() == pytest.approx(expected)


@given(st.integers(0, 99), st.floats(0.01, 100))
def test_saved_sums_give_scikit_learns_weighted_ridge(seed, penalty):
    features, classes, weights = weighted_sample(seed)
    moments = Moments(4, 3, centred=False, dtype=torch.float64)
    saved = moments_in_parts(features, classes, weights, [7], centred=False).state_dict()
    moments.load_state_dict(saved)
    ridge = Ridge(penalty, fit_intercept=False).fit(features, np.eye(3)[classes], weights)
    solved = solve_ridge(moments.scatter, moments.sums[:, 0], penalty)
    assert solved.numpy() == pytest.approx(ridge.coef_, abs=1e-6)


def test_the_shrunk_covariance_is_scikit_learns():
    covariance = np.cov(weighted_sample(0, images=3)[0].T)  # which has no inverse
    solved = solve_shrunk(torch.tensor(covariance), torch.eye(4), 0.3)
    assert solved.numpy() == pytest.approx(np.linalg.inv(shrunk_covariance(covariance, 0.3)), 1e-5)


@given(st.integers(0, 99))
def test_scale_and_shifts_are_the_joint_optimum(seed):
    features, classes, _ = weighted_sample(seed)
    targets = np.eye(4)[classes] * 0.96 + 0.01
    logits = 5 * (features + targets)
    centred = logits - logits.mean(0)

    def loss(values):
        logs = log_softmax(values[0] * centred + values[1:], axis=1)
        return SHIFT_PENALTY * np.square(values[1:]).sum() - (targets * logs).sum()

    best = minimize(loss, np.zeros(5)).x
    scale, shifts = scale_and_shifts(torch.tensor(logits), torch.tensor(targets))
    expected = log_softmax(best[0] * centred + best[1:], axis=1)
    assert log_softmax(scale * logits + shifts.numpy(), axis=1) == pytest.approx(expected, abs=0.01)
