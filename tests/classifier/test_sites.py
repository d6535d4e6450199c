from pathlib import Path

import pytest
import torch
from digit_files import DIGITS
from kept import TINY, assert_same, fit_of, rows_of, table

from rcl.classifier.kept import KeptModel
from rcl.classifier.sites import read_sums


def moments_of(model):
    return KeptModel(model).refitted()[0].trained.moments()


@pytest.mark.parametrize("multi_label", [False, True], ids=["single", "multi"])
def test_merged_sums_are_those_of_all_images_and_can_be_taken_out(rcl, multi_label):
    def labels(rows):
        return {r: f"d{DIGITS.target[r]}" + "|odd" * (multi_label and r % 2) for r in rows}

    here, there = labels(rows_of(0, 1, count=60)), labels(rows_of(1, 2, start=60, count=60))
    for name, own in (("m", here), ("site", there)):
        rcl("learn", name, table(f"{name}.csv", own), *TINY)
    rcl("learn", "once", "m.csv", "site.csv", *TINY)
    rcl("share", "site", "ward.sums")
    assert "Merged the sums of 120 images." in rcl("merge", "m", "ward.sums")
    (merged, labelled), (expected, all_labelled) = moments_of("m"), moments_of("once")
    assert merged.scatter.numpy() == pytest.approx(expected.scatter, abs=1e-4)
    assert merged.class_means()[0].numpy() == pytest.approx(expected.class_means()[0], abs=1e-5)
    assert fit_of("m").sizes == fit_of("once").sizes
    assert not multi_label or labelled.equal(all_labelled)
    for answer in rcl.answers("m", *(f"images/{row}.png" for row in rows_of(2, start=60, count=5))):
        assert "d2" in answer["prediction"]

    assert "is in the sums of ward" in rcl.refusal("forget", "m", "--class", "d2")
    rcl("rename", "m", "d2", "two")
    assert fit_of("m").class_names[-1] == "two"
    mean = read_sums(Path("ward.sums"))[1].mean.numpy().tobytes()
    assert mean in Path("m/ledger.sqlite").read_bytes()
    rcl("forget", "m", "--source", "ward")
    assert mean not in Path("m/ledger.sqlite").read_bytes()
    assert_same("m", "m@1")
    assert_same("m@2", "m@1")


def test_no_sum_holds_fewer_than_ten_groups(rcl):
    rows = rows_of(0, count=45) + rows_of(2, count=9) + rows_of(4, count=30)
    group = {row: row % 3 if DIGITS.target[row] == 4 else f"p{row}" for row in rows}
    rcl("learn", "m", table("a.csv", rows, group=group.get), *TINY)
    assert "too small to hide an image: four, two." in rcl("share", "m", "out.sums")
    sums, content = read_sums(Path("out.sums"))[1], Path("out.sums").read_bytes()
    assert (sums.images, sums.counts[sums.counts > 0].tolist()) == (45, [12, 11, 11, 11])
    assert [text for text in (b"images/", b".png", b"a.csv", b"four") if text in content] == []


def test_two_multi_label_sums_never_differ_by_one_image(rcl):
    rows = rows_of(0, 1)
    labels = {row: "a|b" if row in rows[:20] else "c" if row in rows[40:] else "" for row in rows}
    rcl("learn", "m", table("a.csv", labels | {rows[20]: "a"}), *TINY)
    rcl("share", "m", "out.sums")
    assert read_sums(Path("out.sums"))[0]["class_names"] in (["a", "c"], ["b", "c"])


def test_wrong_sums_are_refused_and_later_ones_replace_earlier_ones(rcl):
    rcl("learn", "m", table("a.csv", rows_of(0, 1)), *TINY)
    labels = table("b.csv", rows_of(2, 3))
    for name, size in (("site", 8), ("twin", 8), ("larger", 16)):
        rcl("learn", name, labels, "--backbone", "convnet", "--image-size", size)
        rcl("share", name, f"{name}.sums")
    rcl("share", "m", "own.sums")
    rcl("merge", "m", "site.sums")
    for file, cause in {
        "site.sums": "already",
        "twin.sums": "already",
        "larger.sums": "image size",
        "own.sums": "this very model",
        "a.csv": "holds no sums",
    }.items():
        assert cause in rcl.refusal("merge", "m", file)
    record = torch.load("twin.sums")
    torch.save(record | {"probe": record["probe"][::-1]}, "other.sums")
    assert "another backbone" in rcl.refusal("merge", "m", "other.sums")
    assert "would be overwritten" in rcl.refusal("share", "m", "a.csv")

    rcl("learn", "site", table("c.csv", rows_of(4)))
    rcl("share", "site", "site.sums")
    assert "give --source site" in rcl.refusal("merge", "m", "site.sums", "--source", "again")
    rcl("merge", "m", "site.sums")
    assert (fit_of("m@2").sizes, fit_of("m@3").sizes) == ([30] * 4, [30] * 5)


def test_a_model_of_sums_alone_predicts_and_says_that_it_is_not_measured(rcl):
    rcl("learn", "m", table("own.csv", rows_of(0, 1)), *TINY)
    rcl("learn", "site", table("b.csv", rows_of(2, 4)), *TINY)
    rcl("share", "site", "site.sums")
    rcl("merge", "m", "site.sums")
    assert "Not measured" in rcl("forget", "m", "--source", "own.csv")
    assert {
        a["prediction"] for a in rcl.answers("m", *(f"images/{r}.png" for r in rows_of(4)))
    } == {"four"}
    assert "0 mistakes" in rcl("review", "m", "images", "--out", "review")
    assert "nothing is shared" in rcl.refusal("share", "m", "m.sums")
