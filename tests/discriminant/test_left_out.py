"""The closed form for a left-out unit against a fit that has really never seen it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rcl.data.labels import Labels, PackedLabels
from rcl.discriminant.left_out import left_out
from rcl.discriminant.sample import Sample
from rcl.discriminant.solver import SHRINKAGES


def sample_of(seed, images, width, *, multi_label, largest_unit=3):
    random = torch.Generator().manual_seed(seed)
    positive = torch.rand(images, 3, generator=random) < 0.4
    if not multi_label:
        positive = torch.randint(3, (images, 1), generator=random) == torch.arange(3)
    positive[:9] = torch.eye(3).repeat(3, 1).bool()
    features = positive.float() @ torch.randn(3, width, generator=random)
    features += 2 * torch.randn(images, width, generator=random) + 5
    sizes = torch.randint(1, largest_unit + 1, (images,), generator=random)
    units = torch.repeat_interleave(sizes)[:images][torch.randperm(images, generator=random)]
    labels = PackedLabels.of(Labels.observe(positive), multi_label=multi_label)
    return Sample(features, labels, units)


def by_hand(sample, unit, solver, shrinkage):
    """In double precision, with the penalty and the divisor of all images."""
    x, y, own = sample.features.double(), sample.labels.positive.double(), sample.units == unit
    rest, shown = x[~own], y[~own]
    means = shown.T @ rest / shown.sum(0)[:, None]
    multi_label = sample.labels.multi_label
    centre = rest.mean(0) if multi_label else means.mean(0)
    residuals = rest - (centre if multi_label else shown @ means)
    covariance = residuals.T @ residuals / (solver.images if multi_label else solver.freedom)
    penalty = float(solver.spectrum.penalty(shrinkage))
    precision = torch.linalg.inv(covariance + penalty * torch.eye(x.shape[1]))
    products = (x[own] - centre) @ precision @ (means - centre).T
    offsets = x[own, None] - (centre[None] if multi_label else means)
    distances = (penalty * (offsets @ precision * offsets).sum(2).amin(1)).sqrt()
    if multi_label:
        return products * solver.factors + solver.offsets, distances
    lengths = ((means - centre) @ precision * (means - centre)).sum(1)
    noise = solver.noise(solver.spectrum.precisions(shrinkage)) / shown.sum(0)
    factors, shifts = solver.choice.rule(lengths, noise, shown.sum(0))
    return solver.choice.scale * (products * factors + shifts), distances


@given(st.integers(0, 999), st.sampled_from([4, 80]), st.booleans())
def test_each_unit_gets_the_answers_of_a_fit_without_it(seed, width, multi_label):
    sample = sample_of(seed, 40, width, multi_label=multi_label)
    fit, logits, novelty = left_out(sample)
    solver, _ = sample.solver()
    solver.fit(SHRINKAGES)
    distances = []
    for unit in sample.units.unique():
        expected, own = by_hand(sample, unit, solver, fit.shrinkage)
        assert logits[sample.units == unit].numpy() == pytest.approx(expected, rel=0.01, abs=0.02)
        distances += own.tolist()
    assert novelty.folds[0].usual.tolist() == pytest.approx(sorted(distances), rel=0.01)


@pytest.mark.parametrize("multi_label", [False, True])
def test_labels_that_only_a_group_explains_are_not_predicted(multi_label):
    """Each unit is one point with a random label, so anything above chance is a leak."""
    for units, size in ((150, 2), (8, 40)):
        classes = (torch.arange(units) % 2).repeat_interleave(size)
        features = torch.randn(units, 200).repeat_interleave(size, 0)
        features += 0.05 * torch.randn(features.shape)
        labels = Labels.observe(classes[:, None] == torch.arange(2))
        packed = PackedLabels.of(labels, multi_label=multi_label)
        grouped, alone = (
            (left_out(Sample(features, packed, own)).logits.argmax(1) == classes).float().mean()
            for own in (torch.arange(units).repeat_interleave(size), torch.arange(len(classes)))
        )
        assert alone > 0.95
        assert grouped < 0.8


def test_a_class_of_one_unit_has_no_answer_there():
    classes, units = torch.tensor([0] * 10 + [1] * 10 + [2, 2]), torch.arange(22).clamp_max(20)
    labels = PackedLabels.of(Labels.observe(classes[:, None] == torch.arange(3)), multi_label=False)
    logits = left_out(Sample(torch.randn(22, 5), labels, units)).logits
    assert logits.isnan().nonzero().tolist() == [[20, 2], [21, 2]]


def test_unknown_images_are_marked_at_the_stated_rate():
    sample = sample_of(0, 1400, 300, multi_label=False, largest_unit=1)
    known = Sample(sample.features[:400], sample.labels[:400], sample.units[:400])
    typicalities = left_out(known).novelty.typicality(sample.features[400:])
    assert float((typicalities <= 0.1).float().mean()) == pytest.approx(0.1, abs=0.04)


@given(st.integers(0, 99), st.integers(1, 20))
def test_packed_labels_are_the_labels(seed, classes):
    random = np.random.RandomState(seed)
    positive, known = (torch.from_numpy(random.rand(7, classes) < 0.5) for _ in range(2))
    labels, order = (
        Labels.observe(positive).only(known),
        torch.from_numpy(random.permutation(classes))[1:],
    )
    packed = PackedLabels.of(labels, multi_label=True).of_classes(order)
    assert packed.positive.equal(labels.positive[:, order])
    assert packed.known.equal(known[:, order])
    cells = torch.stack(packed.positive_cells(), 1).tolist()
    assert sorted(cells) == packed.positive.nonzero().tolist()


def test_wide_features_are_handled_in_strips_with_the_same_result():
    sample = sample_of(1, 700, 600, multi_label=False)
    fit, logits, _ = left_out(sample)
    solver, _ = sample.solver()
    solver.fit(SHRINKAGES)
    expected, _ = by_hand(sample, 5, solver, fit.shrinkage)
    assert logits[sample.units == 5].numpy() == pytest.approx(expected, rel=0.01, abs=0.02)
