import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from toys import examples, experiment

from rcl.buffers.partitioning import admission_chance, evicted, target_shares
from rcl.data.labels import Labels


def filled(labels, *overrides, size):
    learner = experiment("er", False, "buffer=prs", *overrides, size=size).learner()
    data = replace(examples([0] * len(labels), 6), labels=Labels.observe(torch.as_tensor(labels)))
    for task, rows in enumerate(torch.arange(len(data)).chunk(2)):
        learner.policy.end_task(data[rows], task, learner.strategy.seen)
    return learner.buffer


def test_target_shares_follow_the_power_of_the_counts():
    assert target_shares(np.array([9.0, 1, 0]), 0.5).tolist() == [0.75, 0.25, 0]


def test_the_rarest_class_has_most_of_the_say_in_an_admission():
    chance = admission_chance(np.array([True, True, False]), np.array([4.0, 2, 9]), np.full(3, 3.0))
    assert chance == pytest.approx(
        (0.75 * math.exp(-4) + math.exp(-2)) / (math.exp(-4) + math.exp(-2))
    )


def test_the_evicted_image_spares_the_rare_class_and_evens_the_counts():
    labels = np.array([[1, 1, 1], [1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 0]], dtype=bool)
    # Counts of 4, 4 and 1. They are most even without an image of both common classes.
    assert evicted(labels, np.full(3, 1 / 3), np.random.RandomState(0)) == 3


@pytest.mark.parametrize(("rho", "counts"), [(0, [10, 10, 10]), (1, [24, 4, 2])])
def test_rho_goes_from_equal_shares_to_the_streams(rho, counts):
    classes = np.random.RandomState(0).permutation(np.repeat([0, 1, 2], [400, 70, 30]))
    buffer = filled(classes[:, None] == np.arange(6), f"buffer.rho={rho}", size=30)
    assert buffer.positives()[:3].tolist() == pytest.approx(counts, abs=1)


@given(arrays(bool, st.tuples(st.integers(1, 30), st.just(6))), st.integers(1, 12))
def test_it_holds_distinct_images_with_their_own_labels_up_to_its_size(labels, size):
    stored = filled(labels, size=size).stored
    assert len(stored.ids.unique()) == len(stored) == min(size, len(labels))
    assert np.array_equal(stored.labels.positive, labels[stored.ids.numpy()])
