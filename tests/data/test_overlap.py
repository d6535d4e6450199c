from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score
from strategies.test_bda import write_table
from toys import results, shipped
from training.test_continuing import prepared

from rcl.base.errors import UserError
from rcl.data.digits import digits_mosaic
from rcl.data.overlap import without_overlap
from rcl.record.identity import run_name

TASKS = st.lists(st.lists(st.integers(0, 12), min_size=4, unique=True), min_size=1, max_size=4)


@given(TASKS, st.integers(0, 99))
def test_each_image_stays_in_just_one_of_its_tasks_and_none_goes_empty(tasks, seed):
    once = without_overlap(tasks, seed)
    assert Counter(row for rows in once for row in rows) == Counter(set().union(*tasks))
    assert all(kept and set(kept) <= set(rows) for kept, rows in zip(once, tasks, strict=True))


def test_the_draw_is_even_and_follows_the_seed():
    tasks = [range(3000)] * 3
    assert list(map(len, without_overlap(tasks, 0))) == pytest.approx([1000] * 3, rel=0.1)
    assert without_overlap(tasks, 0) == without_overlap(tasks, 0) != without_overlap(tasks, 1)
    with pytest.raises(UserError, match="no image"):
        without_overlap([[7], [7]], 0)


def test_a_mosaic_and_a_table_bring_each_image_once(tmp_path):
    file = write_table(tmp_path, range(4), {"even": lambda d: d % 2 == 0, "high": lambda d: d > 1})
    settings = ("dataset.tasks=2", "dataset.image_size=8", "backbone=convnet")
    tables = [
        prepared(file, *settings, f"dataset.overlap={overlap}", dataset="table").stream
        for overlap in ("true", "false")
    ]
    for usual, once in (tables, (digits_mosaic(), digits_mosaic(overlap=False))):
        assert usual.size > once.size == len(usual.members(usual.tasks))


def test_the_default_keeps_a_runs_name():
    config = shipped("dataset=digits_mosaic")
    earlier = config | {"dataset": {k: v for k, v in config["dataset"].items() if k != "overlap"}}
    once = shipped("dataset=digits_mosaic", "dataset.overlap=false")
    assert run_name(earlier) == run_name(config) != run_name(once)


def test_map_weighs_every_class_the_same(command, tmp_path):
    columns = {"a": lambda d: d > 0, "b": lambda d: d % 2 == 0, "c": lambda d: d == 3}
    table = ("dataset=table", f"dataset.path={write_table(tmp_path, range(6), columns)}")
    small = ("strategy=ncm", "backbone=convnet", "dataset.image_size=8")
    assert "mAP" in command(*table, *small, "dataset.tasks=[[a,b],[c]]").out
    (result,), stored = results(), np.load(next(tmp_path.glob("outputs/*/predictions.npz")))
    expected = average_precision_score(stored["truth"], stored["logits"])
    assert result["summary"]["map"] == pytest.approx(expected)
    first = result["matrices"]["ap"][0][0]
    assert result["summary"]["average_map"] == pytest.approx((first + expected) / 2)
