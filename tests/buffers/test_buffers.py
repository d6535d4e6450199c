import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, entropy
from toys import examples

from rcl.base.errors import UserError
from rcl.buffers.balanced import ClassBalanced, TaskBalanced, balanced_choice
from rcl.buffers.gradient import GradientDiversity
from rcl.buffers.herding import Herding, herd
from rcl.buffers.reservoir import Reservoir
from rcl.buffers.ring import Ring
from rcl.buffers.storage import Buffer
from rcl.buffers.uncertainty import Uncertainty
from rcl.data.augment import crop_flip, unchanged
from rcl.losses.classification import CrossEntropy
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.models.network import Network

ALL = torch.ones(4, dtype=torch.bool)
torch.manual_seed(0)
NET = Network(
    BackboneSpec("convnet", 8), HeadSpec(), class_names="abcd", multi_label=False, mean=[0], std=[1]
)


def uncertainty(size, **changes):
    settings = {"rank": "uncertainty", "coin": "paper", "draws": 10, "dropout": 0.2}
    settings |= {"dropout_in": "feature", "rank_within": "task"}
    return Uncertainty(size, **settings | changes)


POLICIES = [
    lambda size: Reservoir(size, once=False),
    lambda size: Reservoir(size, once=True),
    TaskBalanced,
    ClassBalanced,
    Herding,
    uncertainty,
    lambda size: uncertainty(size, rank_within="class", dropout_in="backbone", draws=2),
]


def attach(policy, draw_size=8, augment=unchanged, task_count=3, **options):
    buffer = Buffer(
        NET,
        capacity=policy.capacity(0, classes=4),
        image_shape=(8, 8, 1),
        draw_size=draw_size,
        augment=augment,
        **options,
    )
    policy.attach(buffer, CrossEntropy(), task_count)
    return buffer


def teach(policy, data, task=0, seen=ALL):
    policy.start_task(data, task, seen)
    for start in range(0, len(data), 7):
        policy.after_step(data[start : start + 7], task)
    policy.end_task(data, task, seen)


@pytest.mark.parametrize("make", POLICIES)
@given(
    st.integers(1, 30), st.lists(st.lists(st.integers(0, 3), min_size=1), min_size=1, max_size=3)
)
def test_any_policy_fills_up_with_whole_distinct_images_and_draws_only_those(make, size, tasks):
    policy, classes, origins = make(size), [], []
    buffer = attach(policy)
    for task, new in enumerate(tasks):
        teach(policy, examples(new, 4, first_id=len(classes) + 1), task)
        classes, origins = classes + new, origins + [task] * len(new)
        stored, ids = buffer.stored, buffer.stored.ids.tolist()
        assert len(set(ids)) == len(buffer) == min(size, len(classes))
        assert (stored.images == stored.ids.view(-1, 1, 1, 1) % 256).all()
        assert stored.labels.values.argmax(1).tolist() == [classes[id - 1] for id in ids]
        assert buffer.tasks.tolist() == [origins[id - 1] for id in ids]
        assert torch.equal(buffer.positives(), stored.labels.positive.sum(0))
        drawn = buffer.draw().source.ids.tolist()
        assert len(set(drawn)) == min(8, len(ids))
        assert set(drawn) <= set(ids)


@pytest.mark.parametrize("make", POLICIES)
def test_a_nearly_empty_buffer_draws_each_of_its_images_and_no_empty_slot(make):
    policy = make(2000)
    buffer = attach(policy)
    assert not buffer
    teach(policy, examples([0] * 30, 4, first_id=1))
    drawn = Counter(id for _ in range(150) for id in buffer.draw().source.ids.tolist())
    assert set(drawn) == set(range(1, 31))
    assert chisquare(list(drawn.values())).pvalue > 0.001


def test_small_classes_are_stored_whole_and_their_slots_go_to_the_others():
    policy = ClassBalanced(60)
    buffer = attach(policy)
    teach(policy, examples([0] * 500 + [1] * 5 + [2], 4))
    assert buffer.positives().tolist() == [54, 5, 1, 0]
    teach(policy, examples([3] * 100, 4, first_id=506), task=1)
    assert buffer.positives().tolist() == [27, 5, 1, 27]


def test_tasks_get_equal_shares():
    policy = TaskBalanced(12)
    buffer = attach(policy)
    shares = []
    for task, size in enumerate([100, 50, 2, 30]):
        teach(policy, examples([0] * size, 4), task)
        shares.append(buffer.tasks.bincount().tolist())
    assert shares == [[12], [6, 6], [5, 5, 2], [4, 3, 2, 3]]


def test_multi_label_balancing_lifts_the_rare_class_and_takes_empty_rows_last():
    groups = torch.tensor([[1, 0]] * 90 + [[1, 1]] * 5 + [[0, 1]] * 5 + [[0, 0]] * 5).bool()
    common, rare = groups[balanced_choice(groups, 12)].sum(0).tolist()
    assert abs(common - rare) <= 1
    assert balanced_choice(groups, 100).max() == 99
    assert len(balanced_choice(groups, 103).unique()) == 103


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("once", [False, True])
def test_a_reservoir_keeps_every_image_equally_often(once, resume):
    data, kept = examples([0] * 30, 4), Counter()
    for seed in range(500):
        torch.manual_seed(seed)
        policy = Reservoir(5, once=once)
        buffer = attach(policy)
        teach(policy, data[:12])
        if resume:
            saved = policy.state_dict(), buffer.state_dict()
            policy = Reservoir(5, once=once)
            buffer = attach(policy)
            policy.load_state_dict(saved[0])
            buffer.load_state_dict(saved[1])
        teach(policy, data[12:], task=1)
        kept.update(buffer.stored.ids.tolist())
    assert chisquare([kept[id] for id in range(30)]).pvalue > 0.001


def test_of_two_images_for_one_slot_the_later_wins():
    buffer = attach(TaskBalanced(3))
    buffer.write(torch.tensor([9, 9, 9, 1, 0, 1, 3]), examples([0] * 7, 4), task=0, limit=3)
    assert buffer.stored.ids.tolist() == [4, 5, 2]


def test_draws_are_augmented_anew_and_leave_the_stored_bytes_alone():
    buffer, source = attach(TaskBalanced(1), augment=crop_flip), examples([0], 4)
    source.images.copy_(torch.arange(64).view(1, 8, 8, 1))
    buffer.append(source, task=0)
    draws = [buffer.draw() for _ in range(5)]
    assert len({draw.images.numpy().tobytes() for draw in draws}) > 1
    assert draws[0].images.dtype == torch.uint8
    assert torch.equal(buffer.stored.images, source.images)


def test_images_that_come_without_logits_are_stored_with_the_networks():
    buffer, data = attach(TaskBalanced(3), stores_logits=True), examples([0, 1, 2], 4)
    buffer.append(data, task=0)
    assert torch.equal(buffer.stored.logits, NET.score(data.images))


@pytest.mark.parametrize(
    ("coin", "expected"), [("paper", [59, 21, 29, 39, 53]), ("supplement", [129, 46, 17, 6, 2])]
)
def test_each_coin_leaves_its_expected_slots_on_cifar10s_task_sizes(coin, expected):
    tasks, slots = [examples([0] * size, 4) for size in (7997, 2873, 1032, 371, 133)], []
    for _ in range(40):
        policy = uncertainty(200, rank="random", coin=coin)
        buffer = attach(policy)
        for task, data in enumerate(tasks):
            policy.end_task(data, task, ALL)
        slots.append(buffer.tasks.bincount(minlength=5).tolist())
    assert np.mean(slots, axis=0).tolist() == pytest.approx(expected, abs=3)


def test_mutual_information_equals_scipys_entropies_and_decides_the_order():
    policy, data = uncertainty(40), examples([0] * 40, 4, first_id=100)
    buffer, seen = attach(policy), torch.tensor([True, True, True, False])
    features = NET.embed(data.images)
    torch.manual_seed(1)
    dropped = [torch.nn.functional.dropout(features, 0.2) for _ in range(10)]
    draws = NET.head(torch.stack(dropped))[..., :3].softmax(-1).detach().double().numpy()
    expected = entropy(draws.mean(0), axis=-1) - entropy(draws, axis=-1).mean(0)
    torch.manual_seed(1)
    information = policy.mutual_information(data.images, seen)
    assert information.numpy() == pytest.approx(expected, abs=1e-6)
    assert expected.min() > 1e-5
    torch.manual_seed(1)
    policy.end_task(data, 0, seen)
    assert (information[buffer.stored.ids - 100].diff() <= 0).all()


def test_a_size_below_one_is_a_share_of_the_stream():
    assert [TaskBalanced(size).capacity(3340, 10) for size in (0.03, 1e-9, 1, 200)] == [
        100,
        1,
        1,
        200,
    ]


def test_a_misspelt_option_is_refused_in_python_too():
    with pytest.raises(UserError, match="Did you mean random"):
        attach(uncertainty(5, rank="randon"))


@pytest.mark.parametrize("make", [ClassBalanced, Herding])
def test_twenty_slots_a_class_store_small_classes_whole_and_no_more_of_a_large_one(make):
    policy = make(per_class=20)
    buffer = attach(policy)
    teach(policy, examples([0] * 500 + [1] * 5 + [2], 4))
    assert buffer.positives().tolist() == [20, 5, 1, 0]
    assert len(buffer.stored.ids.unique()) == 26


@pytest.mark.parametrize("make", [*POLICIES, Ring, lambda size: GradientDiversity(comparisons=2)])
def test_a_size_for_each_class_grows_with_the_classes_seen(make):
    policy, sizes = replace(make(0), per_class=3), []
    buffer = attach(policy)
    for task in range(2):
        data = examples([2 * task, 2 * task + 1] * 10, 4, first_id=20 * task)
        teach(policy, data, task, seen=torch.arange(4) < 2 * task + 2)
        sizes.append(len(buffer))
    assert sizes == [6, 12]


@given(st.integers(0, 2**31), st.integers(1, 12))
def test_herding_equals_brute_force(seed, count):
    features, chosen = np.random.RandomState(seed).randn(12, 3), []
    while len(chosen) < count:
        gaps = {
            row: np.linalg.norm(features[[*chosen, row]].mean(0) - features.mean(0))
            for row in set(range(12)) - set(chosen)
        }
        chosen.append(min(gaps, key=gaps.get))
    assert herd(torch.from_numpy(features), count) == chosen


def test_a_herded_class_shrinks_from_its_end():
    policy, data = Herding(6), examples([0] * 40, 4, first_id=50)
    buffer = attach(policy)
    teach(policy, data)
    order = data.ids[herd(torch.nn.functional.normalize(NET.embed(data.images)), 6)].tolist()
    assert buffer.stored.ids.tolist() == order
    teach(policy, examples([1, 2] * 9, 4), task=1)
    assert buffer.stored.ids[buffer.tasks == 0].tolist() == order[:2]


@given(st.integers(1, 30), st.lists(st.integers(1, 25), min_size=3, max_size=3), st.integers(1, 3))
def test_a_ring_keeps_each_tasks_latest_distinct_images_in_its_own_share(size, tasks, epochs):
    policy, kept = Ring(size), []
    buffer = attach(policy)
    for task, count in enumerate(tasks):
        data = examples([task] * count, 4, first_id=100 * task)
        share = min(count, math.ceil(size * (task + 1) / 3) - len(kept))
        teach(policy, data, task)
        assert set(buffer.stored.ids[len(kept) :].tolist()) == {*data.ids[count - share :].tolist()}
        for _ in range(epochs - 1):
            for rows in torch.randperm(count).split(7):
                policy.after_step(data[rows], task)
        ids = buffer.stored.ids.tolist()
        assert ids[: len(kept)] == kept
        assert len(set(ids)) == len(ids) == len(kept) + share
        kept = ids


def image_gradient(data, row):
    with NET.evaluating():
        logits = NET(data.images[row : row + 1]).logits
    loss = torch.nn.functional.cross_entropy(logits, data.labels.values[row : row + 1])
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, NET.parameters())])


def test_gss_scores_by_the_largest_cosine_and_considers_only_an_opposing_batch():
    policy = GradientDiversity(4, comparisons=4)
    buffer, first, second = attach(policy), examples([0, 1], 4, 9), examples([0, 2, 2], 4, 200)
    policy.after_step(first, 0)
    policy.after_step(second, 0)
    cosine = torch.nn.CosineSimilarity(dim=0)
    expected = [
        1
        + max(
            cosine(image_gradient(second, new), image_gradient(first, old)) for old in (0, 1)
        ).item()
        for new in (0, 1)
    ]
    assert policy.scores[:4].tolist() == pytest.approx([1, 1, *expected], abs=1e-4)

    for _ in range(10):
        policy.after_step(examples([0] * 4, 4, first_id=30), 0)
    assert buffer.stored.ids.tolist() == [9, 10, 200, 201]
    policy.after_step(examples([3] * 8, 4, first_id=40), 0)
    newcomers = buffer.stored.labels.positive[:, 3]
    assert newcomers.any()
    assert (policy.scores[:4][newcomers] < 1).all()


def test_gss_draws_and_replaces_victims_by_their_scores():
    policy = GradientDiversity(2, comparisons=1)
    attach(policy)
    policy.scores[:2] = torch.tensor([0.5, 1.5])
    shares = policy.victims(torch.full([20_000], 0.5)).bincount() / 20_000
    assert shares.tolist() == pytest.approx([1 / 4 * 1 / 2, 3 / 4 * 3 / 4, 5 / 16], abs=0.015)


def test_ranking_within_classes_keeps_their_shares_and_takes_each_ones_most_uncertain_first():
    policy, data = uncertainty(40, rank_within="class"), examples([0] * 150 + [1] * 50, 4)
    attach(policy)
    policy.mutual_information = lambda *_: data.ids.float()
    ranking = policy.ranking(data, ALL)
    assert ranking[ranking < 150].tolist() == list(range(149, -1, -1))
    assert ranking[ranking >= 150].tolist() == list(range(199, 149, -1))
    assert 15 <= (ranking[:100] >= 150).sum() <= 35


def test_ranking_by_certainty_takes_the_least_mutual_information_first():
    policy, data = uncertainty(2, rank="certainty"), examples([0] * 4, 4)
    attach(policy)
    policy.mutual_information = lambda *_: torch.tensor([0.3, 0.1, 0.4, 0.2])
    assert policy.ranking(data, ALL).tolist() == [1, 3, 0, 2]


def test_dropout_in_the_backbone_varies_the_draws_and_leaves_no_hook_behind():
    policy, images = uncertainty(4, dropout_in="backbone", draws=2), examples([0] * 4, 4, 99).images
    attach(policy)
    before = NET.embed(images)
    first, second = policy.dropped(images)
    assert not first.equal(second)
    assert NET.embed(images).equal(before)


@given(st.integers(1, 30), st.lists(st.integers(1, 90), min_size=1, max_size=3), st.integers(0, 99))
def test_keep_best_stores_each_tasks_top_ranks_in_the_slots_that_it_would_have_had(
    size, tasks, seed
):
    plain, keeping = uncertainty(size), uncertainty(size, keep_best=True)
    buffers = attach(plain), attach(keeping)
    for task, count in enumerate(tasks):
        for policy in (plain, keeping):
            torch.manual_seed(seed + task)
            policy.mutual_information = lambda images, _: -torch.arange(len(images))
            teach(policy, examples([0] * count, 4), task)
        assert buffers[0].tasks.tolist() == buffers[1].tasks.tolist()
        kept = buffers[1].stored.ids[buffers[1].tasks == task]
        assert sorted(kept.tolist()) == list(range(len(kept)))
