"""The measuring programs, rehearsed on the CPU. No test here looks at a time."""

import json

import pytest
import recorded_graph

from benchmarks import gpu_check, step_cost
from benchmarks.contender import Case
from rcl.base.errors import RclError
from rcl.training.device import graph


@pytest.mark.slow
def test_the_gpu_check_records_what_passed_and_what_did_not(tmp_path, monkeypatch):
    listed, file = gpu_check.checks("cpu"), tmp_path / "report.json"
    names = ["graph: rclp, multi_label", "graph: gem, single_label", "resume: derpp, single_label"]
    assert not [name for name in listed if "graph: ncm" in name]  # it has no step to capture
    chosen = {name: listed[name] for name in names}
    with pytest.raises(RclError, match="1 of 2"):
        gpu_check.carry_out({name: chosen[name] for name in names[:2]}, "cpu", file)
    assert "not captured" in json.loads(file.read_bytes())["checks"][names[0]]["found"]
    monkeypatch.setitem(graph.CAPTURES, "cpu", recorded_graph.capture)
    gpu_check.carry_out(chosen, "cpu", file)
    assert json.loads(file.read_bytes())["checks"][names[0]]["found"]["bit_for_bit"]


@pytest.mark.slow
def test_the_sides_take_their_turns():
    shared = {"strategy": "er", "width": 8, "device": "cpu", "threads": 1, "precision": "fp32"}
    sides = [
        step_cost.Side(name, Case(side=name, rounds=3, steps_a_round=1, **shared))
        for name in ("ours", "bare")
    ]
    rows = step_cost.compare(sides)
    assert [len(side.seconds) for side in sides] == [4, 4]
    assert rows[0]["ratio_quartiles"] == [1, 1, 1]
    assert all(row["peak_memory_bytes"] > 10**8 for row in rows)
