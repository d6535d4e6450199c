"""`make gpu-tables`, on the CPU and the digits."""

import json

import pytest
import yaml
from toys import SHORT

from benchmarks import gpu_tables
from rcl.record.identity import run_name


def test_the_headline_cells_come_first_and_kept_ones_are_passed_over(tmp_path):
    wanted = tmp_path / "wanted.yaml"
    wanted.write_text(yaml.safe_dump(yaml.safe_load(gpu_tables.WANTED.read_bytes())[:1]))
    runs = gpu_tables.missing_runs(wanted, tmp_path, [])
    cells = [(c["seed"], c["strategy"]["name"]) for c, _ in runs]
    methods = ("pbr", "blp", "er", "derpp", "icarl")
    assert cells == [(seed, name) for seed in range(3) for name in methods]
    assert {(c["protocol"], c["imbalance_ratio"]["value"]) for c, _ in runs} == {("paper", 0.01)}
    config, study = runs[0]
    (study / run_name(config)).mkdir(parents=True)
    (study / run_name(config) / "result.json").touch()
    assert gpu_tables.missing_runs(wanted, tmp_path, []) == runs[1:]


@pytest.mark.slow
def test_it_stops_when_the_time_is_up_and_goes_on_from_there(tmp_path, monkeypatch, capfd):
    wanted, kept, out = tmp_path / "wanted.yaml", tmp_path / "kept", tmp_path / "out"
    sweeps = [{"study": name, "sweep": f"strategy={name}"} for name in ("er", "pbr")]
    wanted.write_text(yaml.safe_dump(sweeps))
    overrides = [*SHORT, "device=cpu", "jobs_per_device=1", f"out={out}"]

    class Clock:
        def monotonic(self):
            return float("inf") if any(out.glob("*/result.json")) else 0

    with monkeypatch.context() as patched:
        patched.setattr("rcl.launch.workers.time", Clock())
        gpu_tables.fill_tables(1, overrides, wanted, kept)
    assert "Kept 1 of 2" in capfd.readouterr().out
    gpu_tables.fill_tables(9, overrides, wanted, kept)
    assert "Kept 1 of 1" in capfd.readouterr().out
    for name in ("er", "pbr"):
        (summary,), (result,) = kept.glob(f"{name}/*/*"), out.glob(f"*-{name}-*/result.json")
        assert (
            json.loads(summary.read_text())["summary"] == json.loads(result.read_text())["summary"]
        )
