"""Names and single images, on Gaussian classes whose true means are known."""

import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.nn import functional as F

from rcl.data.labels import Labels, PackedLabels
from rcl.discriminant.left_out import left_out
from rcl.discriminant.names import name_shares, with_names
from rcl.discriminant.sample import Sample
from rcl.discriminant.single_label import by_angle, by_corrected_angle
from rcl.discriminant.solver import SHRINKAGES

WIDTH = 64
SIZES = torch.tensor([60, 40, 30, 20, 10, 5, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1])


@pytest.fixture
def means():
    return F.normalize(torch.randn(len(SIZES), WIDTH))


def drawn(means, sizes):
    classes = torch.repeat_interleave(sizes)
    return means[classes] + 0.3 * torch.randn(len(classes), WIDTH), classes


def sample_of(features, classes, multi_label=False):
    labels = Labels.observe(F.one_hot(classes, len(SIZES)).bool())
    packed = PackedLabels.of(labels, multi_label=multi_label)
    return Sample(features, packed, torch.arange(len(classes)))


def good_names(means):
    return 8 * F.normalize(means + 0.08 * torch.randn_like(means))


def fits(sample, directions):
    """Without the names, and with them."""
    solver, present = sample.solver()
    fit = solver.fit(SHRINKAGES)
    return fit, with_names(solver, fit, present, directions).fit


def recalls(fit, means):
    with torch.random.fork_rng():
        features, classes = drawn(means, torch.full_like(SIZES, 300))
    is_right = F.linear(features, *fit[:2]).argmax(1) == classes
    return classes.bincount(is_right.float()) / 300


def test_a_name_counts_less_with_each_image_and_not_at_all_without_a_lead():
    shares = name_shares(4, torch.tensor([1.0, 4, 36, 1, 1]), torch.tensor([9, 9, 9, 2.5, 0.5]))
    assert shares.tolist() == pytest.approx([2 / 3, 1 / 2, 1 / 4, 1 / 3, 0])


def test_good_names_lift_the_tail_and_keep_the_head(means):
    plain, named = (
        recalls(f, means) for f in fits(sample_of(*drawn(means, SIZES)), good_names(means))
    )
    assert named[SIZES <= 2].mean() > plain[SIZES <= 2].mean() + 0.2
    assert named[SIZES >= 20].mean() > plain[SIZES >= 20].mean() - 0.02


@pytest.mark.parametrize("meaningless", [slice(None), slice(None, None, 2)], ids=["all", "half"])
def test_meaningless_names_do_no_harm(means, meaningless):
    names, sample = good_names(means), sample_of(*drawn(means, SIZES))
    names[meaningless] = 2 * F.normalize(torch.randn_like(names[meaningless]))
    plain, named = (recalls(fit, means) for fit in fits(sample, names))
    assert named.mean() > plain.mean() - 0.01


def test_a_class_without_an_image_is_found_by_its_name(means):
    sample = sample_of(*drawn(means, SIZES * (torch.arange(len(SIZES)) != 3)))
    assert recalls(fits(sample, good_names(means))[1], means)[3] > 0.5


def test_held_out_answers_with_names_are_as_good_as_those_on_new_images(means):
    sample = sample_of(*drawn(means, torch.full_like(SIZES, 20)))
    solver, present = sample.solver()
    fit, logits, _ = left_out(sample, solver)
    named = with_names(solver, fit, present, good_names(means))
    is_right = named.held_out(logits, sample).argmax(1) == sample.labels.positive_cells()[1]
    assert abs(is_right.float().mean() - recalls(named.fit, means).mean()) < 0.05


def test_multi_label_names_lift_the_precision_and_keep_the_prevalence(means):
    sample = sample_of(*drawn(means, 2 * SIZES), multi_label=True)
    features, classes = drawn(means, 30 * SIZES)
    truth = F.one_hot(classes)
    plain, named = (F.linear(features, *fit[:2]) for fit in fits(sample, good_names(means)))
    assert average_precision_score(truth, named) > average_precision_score(truth, plain) + 0.05
    assert abs(named.sigmoid().mean() / truth.float().mean() - 1) < 0.25


def test_a_single_images_noise_is_corrected_by_half():
    lengths, noise, sizes = torch.ones(3), torch.full([3], 0.75), torch.tensor([1, 3, 1e9])
    assert by_angle(lengths, noise, sizes)[0].tolist() == pytest.approx([2**0.5, 2**0.75, 2])
    assert by_corrected_angle(lengths, noise, sizes)[0].tolist() == pytest.approx([2, 2, 2])
