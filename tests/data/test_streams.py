import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rcl.base.errors import UserError
from rcl.conformance.toys import image_set
from rcl.data.digits import digits_lt, digits_mosaic, mosaic_pools, read_digits
from rcl.data.long_tail import long_tailed_stream
from rcl.data.mosaic import compose_domain
from rcl.data.task_split import class_sizes

PUBLISHED_TOTALS = {
    (10, 5000): [12406, 13996, 17023, 20431],
    (100, 500): [10847, 12608, 15907, 19573],
    (200, 500): [21549, 25082, 31711, 39072],
}


@pytest.mark.parametrize(("shape", "totals"), PUBLISHED_TOTALS.items())
def test_class_sizes_add_up_to_the_published_totals(shape, totals):
    assert [sum(class_sizes(*shape, ratio)) for ratio in (0.01, 0.02, 0.05, 0.1)] == totals


@given(st.integers(1, 5000), st.sampled_from(["test", "val"]))
def test_the_ratio_suggested_for_an_empty_class_works(head_size, split):
    with pytest.raises(UserError, match="classes empty") as refusal:
        class_sizes(10, head_size, 1e-5, split)
    suggested = float(str(refusal.value).split("=")[-1].split()[0])
    assert min(class_sizes(10, head_size, suggested, split)) >= 1


def cut(**changes):
    settings = {"tasks": 3, "head_size": 40, "imbalance_ratio": 0.1, "order": "ordered"}
    settings |= {"split": "test", "seed": 0} | changes
    return long_tailed_stream("toy", image_set([40] * 6), **settings)


def ids(examples):
    return set(examples.ids.tolist())


def counts(examples):
    return examples.labels.positive.sum(0).tolist()


@given(st.integers(0, 2**32 - 1), st.floats(0.05, 0.5))
def test_one_seeds_subsets_are_nested_and_apart_from_what_is_scored(seed, ratio):
    small, large = cut(seed=seed, imbalance_ratio=ratio), cut(seed=seed, imbalance_ratio=2 * ratio)
    tuning = cut(seed=seed, imbalance_ratio=1, split="val")
    assert ids(small.train) <= ids(large.train)
    assert (counts(tuning.train), counts(tuning.scored["default"])) == ([36] * 6, [4] * 6)
    assert not ids(tuning.scored["default"]) & (ids(tuning.train) | ids(large.scored["default"]))
    assert not ids(large.train) & ids(large.scored["default"])


def test_shuffled_deals_the_same_counts_to_other_classes():
    ordered, shuffled = counts(cut().train), counts(cut(order="shuffled").train)
    assert ordered == [40, 25, 15, 10, 6, 4]
    assert ordered == sorted(shuffled, reverse=True) != shuffled
    assert shuffled != counts(cut(order="shuffled", seed=1).train)


def test_a_head_larger_than_the_data_is_refused():
    with pytest.raises(UserError, match="41 images of class c0, which has 40"):
        cut(head_size=41)


def test_digits_lt_has_one_test_set_for_all_seeds():
    first, second = digits_lt(seed=0), digits_lt(seed=1)
    assert [len(task.members) for task in first.tasks] == [206, 105, 53, 27, 14]
    assert counts(first.scored["default"]) == [50] * 10
    assert ids(first.scored["default"]) == ids(second.scored["default"])
    assert ids(first.train) != ids(second.train)


def test_the_benchmarks_do_not_change():
    assert digits_lt().hash[:16] == "27520a6d9f4bd399"
    assert digits_mosaic().hash[:16] == "f399e07cf90b2a03"


def test_mosaic_task_sizes_follow_from_the_chance_of_each_class():
    chances = 0.75 * 0.8 ** np.arange(10) / (0.8 ** np.arange(10)).sum()
    for task in digits_mosaic().tasks:
        expected = 1000 * (1 - (1 - chances[list(task.classes)].sum()) ** 4)
        assert len(task.members) == pytest.approx(expected, abs=50)


@pytest.mark.parametrize("domain", ["A", "B"])
def test_a_mosaics_labels_are_the_classes_in_its_cells(domain):
    digits = read_digits()
    pools = mosaic_pools(digits)
    assert sorted(np.concatenate(list(pools.values()))) == list(range(1797))

    def look(image):
        shifted = np.round(255 * 0.3 + image / 2) if domain == "B" else image
        return shifted.astype(np.uint8).tobytes()

    known = {look(digits.images[row]): digits.classes[row] for row in pools["val"]}
    known[look(np.zeros((8, 8, 1)))] = None
    mosaics = compose_domain(digits, pools["val"], 50, domain, "val", seed=0)
    for image, positive in zip(mosaics.images.numpy(), mosaics.labels.positive, strict=True):
        cells = {known[image[y : y + 8, x : x + 8].tobytes()] for y in (0, 8) for x in (0, 8)}
        assert cells - {None} == set(positive.nonzero().flatten().tolist())


def test_a_task_shows_its_own_classes_and_a_merged_stream_each_domains():
    stream = digits_mosaic()
    for task in stream.tasks:
        labels = stream.shown([task]).labels
        assert (labels.known == stream.class_mask([task])).all()
        assert labels.positive.any(1).all()
        assert not labels.values[~labels.known].any()
    merged = stream.shown(stream.tasks)
    in_b = merged.ids >= 1000
    assert len(ids(merged)) == len(merged)
    assert (merged.labels.known[~in_b] == (torch.arange(10) < 6)).all()
    assert (merged.labels.known[in_b] == (torch.arange(10) // 2 != 1)).all()


def test_tuning_on_mosaics_scores_the_half_that_fits_no_threshold():
    whole, halves = digits_mosaic(), digits_mosaic(split="val")
    for domain in "AB":
        parts = [halves.validation[domain].images, halves.scored[domain].images]
        assert torch.equal(torch.cat(parts), whole.validation[domain].images)


@pytest.mark.parametrize(("tasks", "sizes"), [(4, [2, 2, 1, 1]), ([3, 1, 2], [3, 1, 2]), (1, [6])])
def test_tasks_are_a_count_or_sizes(tasks, sizes):
    stream = cut(tasks=tasks)
    assert [len(task.classes) for task in stream.tasks] == sizes
    assert [index for task in stream.tasks for index in task.classes] == list(range(6))
    assert stream.size == len(stream.train)


@given(st.permutations(range(6)))
def test_the_tail_falls_along_the_class_order(order):
    stream = cut(class_order=order)
    assert [index for task in stream.tasks for index in task.classes] == order
    assert [counts(stream.train)[index] for index in order] == [40, 25, 15, 10, 6, 4]
    for task in stream.tasks:
        assert set(stream.shown([task]).labels.values.argmax(1).tolist()) == set(task.classes)


def test_the_orders_own_seed_1993_gives_icarls_cifar100_order_at_any_run_seed():
    for seed in (0, 1):
        settings = {"tasks": 10, "head_size": 1, "imbalance_ratio": 1, "class_order_seed": 1993}
        stream = long_tailed_stream("toy", image_set([1] * 100), seed=seed, **settings)
        assert stream.tasks[0].classes == (68, 56, 78, 8, 23, 84, 90, 65, 74, 76)
