import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from toys import ROOT, SHORT, results, shipped

from rcl.launch.slots import placed, plan_slots

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

DYING = """
import os
from rcl.strategies.base import Strategy

class Dying(Strategy):
    def start_task(self, data):
        os._exit(9)
"""


SPOILING = """
from rcl.training.learner import Learner
from rcl.strategies.base import Strategy

class Spoiling(Strategy):
    def start_task(self, data):
        Learner.begin = None
        raise RuntimeError("CUDA error: device-side assert triggered")
"""


def places(jobs, *overrides):
    return [tuple(slot.values())[:3] for slot in plan_slots(shipped(*overrides), jobs)]


def test_only_a_job_in_8_bits_leaves_its_gpu():
    slot, frozen = {"device": "cuda:1", "threads": 1}, ("strategy=bda", "dataset=cifar10_lt")
    assert placed(shipped(*frozen, "precision=int8"), slot) == {"device": "cpu", "threads": 1}
    assert placed(shipped(*frozen), slot) == slot


def test_the_cpus_cores_get_a_job_each(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert places(9) == [("cpu", 1, 4)] * 4
    assert places(3) == [("cpu", 1, 3)] * 3
    assert places(9, "threads=2") == [("cpu", 2, 2)] * 2
    assert places(1) == places(9, "jobs_per_device=1") == [("cpu", None, 1)]


def test_jobs_are_dealt_to_the_visible_or_the_listed_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert places(9) == [("cuda:0", 1, 1), ("cuda:1", 1, 1), ("cuda:2", 1, 1)]
    shared = [("cuda:2", 1, 2), ("cuda:0", 1, 1), ("cuda:2", 1, 2)]
    assert places(3, "gpus=[2,0]", "jobs_per_device=4") == shared
    assert places(9, "device=cuda:1", "jobs_per_device=2") == [("cuda:1", 1, 2)] * 2


def test_a_sweep_on_one_listed_gpu_places_its_jobs_there(command, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    devices = []
    monkeypatch.setattr("rcl.launch.job.run_job", lambda config: devices.append(config["device"]))
    assert command("-m", "gpus=[2]", "seed=0,1", "report=false").status == 0
    assert devices == ["cuda:2"] * 2


def test_workers_give_a_lone_runs_weights_and_outlive_a_dead_one(command):
    Path("mine/strategy").mkdir(parents=True)
    Path("mine/dying.py").write_text(DYING)
    Path("mine/strategy/dying.yaml").write_text(
        "_target_: dying.Dying\nsupports: {single_label: [none]}"
    )
    arguments = ["strategy=dying,er,pbr", "jobs_per_device=2", "--config-dir", "mine"]
    status, out, err = command("-m", *SHORT, *arguments)
    assert (status, "2 done, 1 failed" in out, "Traceback" in err) == (1, True, False)
    assert "died with status 9" in err
    assert "status 9" in next(Path("outputs").glob("*dying*/failure.json")).read_text()
    assert "\n[3/3] digits_lt-ratio0.05-pbr-" in out
    command(*SHORT, "strategy=er", "threads=1", "out=alone")
    (shared, _), (alone,) = results(), results("alone")
    assert shared["weights_sha256"] == alone["weights_sha256"]
    assert [run["environment"]["jobs_on_device"] for run in (shared, alone)] == [2, 1]


@pytest.mark.slow
def test_a_worker_takes_no_further_job_after_an_unforeseen_error(command):
    Path("mine/strategy").mkdir(parents=True)
    Path("mine/spoiling.py").write_text(SPOILING)
    Path("mine/strategy/spoiling.yaml").write_text(
        "_target_: spoiling.Spoiling\nsupports: {single_label: [none]}"
    )
    arguments = ["strategy=spoiling,er", "seed=0,1", "jobs_per_device=2", "--config-dir", "mine"]
    assert "2 done, 2 failed" in command("-m", *SHORT, *arguments).out


def start_long_sweep(tmp_path):
    arguments = ["-m", "seed=0,1,2", "epochs=999", "device=cpu", f"out={tmp_path / 'out'}"]
    line = [sys.executable, "-m", "rcl.run", *arguments, "jobs_per_device=2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    sweep = subprocess.Popen(line, cwd=ROOT, text=True, start_new_session=True, **pipes)
    started = 0
    while started < 2:
        assert sweep.poll() is None, sweep.stderr.read()
        started += "Device" in sweep.stdout.readline()
    return sweep


@posix_only
def test_the_workers_of_a_killed_sweep_save_and_end(tmp_path):
    sweep = start_long_sweep(tmp_path)
    sweep.kill()
    try:
        shown = sweep.communicate(timeout=50)[0]  # the pipe closes when the last worker has ended
    except subprocess.TimeoutExpired:
        os.killpg(sweep.pid, signal.SIGKILL)
        raise
    assert shown.count("Saved after step") == 2


@posix_only
@pytest.mark.slow
def test_ctrl_c_saves_every_workers_run(command, tmp_path):
    sweep = start_long_sweep(tmp_path)
    os.killpg(sweep.pid, signal.SIGINT)
    assert sweep.communicate()[1] == "Stopped. The same command goes on from here.\n"
    assert sweep.returncode == 130
    assert len(list(tmp_path.glob("out/*/config.yaml"))) == 2
    assert not list(tmp_path.glob("out/*/failure.json"))
