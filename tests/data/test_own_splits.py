from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from rcl.data.own.listing import Entry
from rcl.data.own.splits import draw_splits, kept_splits, strata_of

SHARES = {"test": 0.2, "val": 0.1}
seeds = st.integers(0, 99)
images = st.lists(
    st.tuples(
        st.sets(st.sampled_from("abcde"), max_size=2), st.integers(0, 25), st.integers(0, 99)
    ),
    min_size=1,
    max_size=80,
)


def drawn(entries, seed, pictures=None, earlier=None):
    pictures = [f"picture {n}" for n in pictures or range(len(entries))]
    kept = kept_splits(entries, pictures, earlier or {})
    return draw_splits(entries, kept, pictures, strata_of(entries, "abcde"), SHARES, seed)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), seeds)
def test_each_class_gives_its_shares_to_the_nearest_image(sizes, seed):
    entries = [
        Entry("", (n,)) for n, size in zip("abcde", sizes, strict=False) for _ in range(size)
    ]
    strata = strata_of(entries, ())
    splits = draw_splits(entries, [""] * len(entries), range(len(entries)), strata, SHARES, seed)
    counts = Counter(zip((entry.positive[0] for entry in entries), splits, strict=True))
    for name, size in zip("abcde", sizes, strict=False):
        assert counts[name, "train"] >= 1
        assert all(abs(counts[name, s] - share * size) <= 0.5001 for s, share in SHARES.items())


@given(st.integers(1, 60), st.integers(1, 200), st.permutations([*SHARES]), seeds)
def test_a_missing_split_takes_its_share_of_the_training_images_alone(trained, held, order, seed):
    typed, missing = order
    entries = [Entry("", ("a",), split=s) for s in ["train"] * trained + [typed] * held]
    assert abs(drawn(entries, seed).count(missing) - SHARES[missing] * trained) <= 0.5001


@given(images, seeds)
def test_no_group_or_copy_spans_splits_and_every_class_trains(images, seed):
    entries = [Entry("", tuple(sorted(c)), group=f"p{g}" * bool(g % 3)) for c, g, _ in images]
    pictures = [picture for *_, picture in images]
    splits = drawn(entries, seed, pictures)
    assert splits == drawn(entries, seed, pictures)
    assert {*splits} <= {"train", "val", "test"}
    seen = defaultdict(set)
    for entry, picture, split in zip(entries, pictures, splits, strict=True):
        seen[picture].add(split)
        seen[entry.group or picture].add(split)
    assert all(len(own) == 1 for own in seen.values())
    trained = [e for e, split in zip(entries, splits, strict=True) if split == "train"]
    assert {n for e in trained for n in e.positive} == {n for e in entries for n in e.positive}


@given(st.lists(st.sampled_from(["train"] * 4 + ["test", ""]), min_size=1, max_size=80), seeds)
def test_given_splits_stay_and_training_lends_only_to_a_missing_one(typed, seed):
    entries = [Entry("", ("ab"[n % 2],), split=split) for n, split in enumerate(typed)]
    for was, split in zip(typed, drawn(entries, seed), strict=True):
        assert was in ("", split) or (was == "train" and split not in typed)


@given(images, st.lists(st.sampled_from(["train", "val", "test"]), min_size=26, max_size=26), seeds)
def test_a_group_stays_whole_when_only_some_of_its_rows_give_the_split(images, typed, seed):
    entries = [
        Entry("", tuple(sorted(c)), split=typed[g] * (p % 2), group=f"p{g}") for c, g, p in images
    ]
    splits = drawn(entries, seed, [picture // 8 for *_, picture in images])
    groups = [entry.group for entry in entries]
    assert len({*zip(groups, splits, strict=True)}) == len({*groups})


@given(st.integers(1, 40), st.integers(0, 40), st.sampled_from(["", "train"]), seeds)
def test_images_keep_their_splits_when_more_arrive(old, added, typed, seed):
    entries = [Entry("", ("ab"[n % 2],), split=typed) for n in range(old + added)]
    first = drawn(entries[:old], seed)
    earlier = {f"picture {n}": split for n, split in enumerate(first)}
    assert drawn(entries, seed + 1, earlier=earlier)[:old] == first


def test_patients_with_several_findings_are_split_near_the_shares():
    entries = [
        Entry("", tuple(c for c, k in zip("abc", (2, 7, 31), strict=True) if n % k == 0), group=g)
        for n in range(1500)
        if (g := f"p{n // 3}")
    ]
    pairs = list(zip(entries, drawn(entries, 0), strict=True))
    for name in "abc":
        own = [split for entry, split in pairs if name in entry.positive]
        assert all(abs(own.count(s) / len(own) - share) < 0.03 for s, share in SHARES.items())
