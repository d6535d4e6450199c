import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
from toys import ROOT, SHORT, results

from rcl.base.errors import RunBusyError
from rcl.launch.slurm_queue import SlurmQueue
from rcl.launch.tally import Tally
from rcl.loggers.terminal import Terminal
from rcl.reporting import write_report


def listed(command, *arguments):
    status, out, err = command(*arguments, "dry_run=true")
    assert (status, err) == (0, "")
    assert not Path("outputs").exists()
    return [Path(line.split()[1]).name.rpartition("-paper")[0] for line in out.splitlines()[1:]]


def test_keys_that_do_not_apply_are_dropped_and_duplicates_run_once(command):
    axes = ["strategy=finetune,er,derpp", "-m", "buffer.size=10,20", "strategy.alpha=1,1.0,2"]
    names = [name.removeprefix("digits_lt-ratio0.05-") for name in listed(command, *axes)]
    derpp = ["derpp-buffer10"] * 2 + ["derpp-buffer20"] * 2
    assert names == ["finetune", "er-buffer10", "er-buffer20", *derpp]
    assert len(listed(command, "-m", "strategy=joint,er", "buffer=reservoir,uncertainty")) == 3


def test_ratios_mix_numbers_and_presets_and_skip_streams_without_one(command):
    axes = ["dataset=digits_lt,digits_mosaic", "imbalance_ratio=0.1,mild,1", "strategy=joint"]
    expected = ["digits_lt-ratio0.1-joint", "digits_lt-ratio1-joint", "digits_mosaic-joint"]
    assert listed(command, "-m", *axes) == expected


@pytest.mark.slow
def test_an_experiment_needs_no_m_and_the_command_line_replaces_an_axis(command):
    assert len(listed(command, "experiment=digits_baselines")) == 21 * 5
    assert len(listed(command, "experiment=digits_baselines", "strategy=er,pbr", "seed=5")) == 2
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/ratios.yaml").write_text(
        "# @package _global_\nbuffer: {size: 7}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {imbalance_ratio: '0.1,0.5'}}}"
    )
    arguments = ["experiment=ratios", "--config-dir", "mine"]
    expected = [f"digits_lt-ratio{ratio}-rclp-buffer7" for ratio in (0.1, 0.5, 0.2)]
    assert listed(command, *arguments) == expected[:2]
    assert listed(command, *arguments, "imbalance_ratio=0.2") == expected[2:]


@pytest.mark.parametrize(
    ("arguments", "runs"),
    [
        ("experiment=cifar10_lt_table", 104),
        ("experiment=cifar100_lt_table", 104),
        ("experiment=tinyimagenet_lt_table", 128),
        ("experiment=pbr_ablation", 7),
        ("experiment=cifar10_lt_table strategy=er,pbr protocol=quick", 16),
        ("experiment=cifar10_lt_table strategy=si", 4),
        ("experiment=cifar10_lt_table strategy=er buffer.per_class=20 imbalance_ratio=1", 1),
    ],
)
@pytest.mark.slow
def test_the_papers_tables_have_their_runs_and_can_be_narrowed(command, arguments, runs):
    assert len(listed(command, *arguments.split())) == runs


def test_a_failed_job_does_not_stop_the_rest_and_a_restart_does_only_what_is_missing(command):
    out = "Fotos é (2)"
    arguments = ["-m", *SHORT, "strategy=pbr", "lr=0.01,1e38,0.03", f"out={out}"]
    status, shown, err = command(*arguments)
    assert (status, "2 done, 1 failed" in shown, "Traceback" in err) == (1, True, False)
    assert [path.name for path in Path().iterdir()] == [out]
    (job_list,) = Path(out, "sweeps").iterdir()
    folders = [Path(out, job["folder"]) for job in json.loads(job_list.read_bytes())["jobs"]]
    assert [(folder / "failure.json").exists() for folder in folders] == [False, True, False]

    (folders[0] / "result.json").unlink()
    finished_at = (folders[2] / "result.json").stat().st_mtime_ns
    assert "1 done, 2 to run" in command(*arguments).out
    assert (folders[2] / "result.json").stat().st_mtime_ns == finished_at
    assert len(results(out)) == 2

    command(*SHORT, "strategy=pbr", "lr=0.03")
    in_sweep = json.loads((folders[2] / "result.json").read_bytes())
    assert results()[0]["weights_sha256"] == in_sweep["weights_sha256"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_saves_and_ends_the_whole_sweep(command, monkeypatch):
    monkeypatch.setattr(Terminal, "stepped", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    assert command("-m", *SHORT, "seed=0,1").status == 130
    statuses = command("-m", *SHORT, "seed=0,1", "dry_run=true").out.splitlines()[1:]
    assert [line.split()[0] for line in statuses] == ["started", "new"]


def test_a_job_that_cannot_load_its_data_is_failed_in_the_report_that_ends_the_sweep(
    command, monkeypatch
):
    monkeypatch.setattr("rcl.reporting.write_report", partial(write_report, figures=False))
    Path("data/cifar-10-batches-py").mkdir(parents=True)
    axes = ["dataset=cifar10_lt,digits_lt", "strategy=finetune", "data_root=data"]
    status, out, err = command("-m", *SHORT, *axes, "report=true", "verbose=true")
    assert (status, "Traceback" in err) == (2, False)
    (failure,) = Path("outputs").glob("cifar10_lt*/failure.json")
    assert json.loads(failure.read_bytes())["message"] in err
    assert "Sweep: 0 done, 1 failed, 1 to go.\n" in out
    ending = out.partition("Sweep ended: 1 done, 1 failed.")[2]
    assert f"{100 * results()[0]['summary']['class_il']:.2f}" in ending
    assert "1 finished run, 1 failed." in ending
    assert Path(ending.partition("Report: ")[2].strip()).is_file()


def test_the_time_left_follows_the_pace_of_the_jobs_that_trained(capsys):
    tally = Tally(jobs=10, done=4, clock=iter([0, 600, 610]).__next__)
    tally.count(None)
    tally.count(RunBusyError())
    assert capsys.readouterr().out.splitlines() == [
        "Sweep: 5 done, 0 failed, 5 to go, about 50 min left.",
        "Sweep: 5 done, 0 failed, 1 running in another process, 4 to go, about 41 min left.",
    ]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("hydra/launcher=slurm", "login node"),
        ("hydra/launcher=slurm jobs_per_device=2", "another launcher"),
        ("hydra/launcher=slurm hydra.launcher.partiton=gpu", "partiton"),
        ("hydra.sweeper.max_batch_size=0", "from 1"),
    ],
)
def test_a_mistake_in_the_placement_writes_nothing(command, monkeypatch, arguments, remedy):
    monkeypatch.setenv("PATH", "")
    status, out, err = command(*arguments.split())
    assert (status, out, remedy in err, len(err.splitlines())) == (2, "", True, 1)
    assert not list(Path().iterdir())


def test_a_stored_array_tells_which_runs_are_in_slurms_queue(monkeypatch):
    listing = "7_1 rcl-0a1b2c3d4e\n8 someone else's/job-1\n9_0 rcl-ffffffffff\n"
    monkeypatch.setattr("rcl.launch.slurm_queue.ask", lambda *_: listing)
    queue = SlurmQueue(ROOT / "tests/fixtures/format1")
    assert queue.job_ids() == {"digits_lt-ratio0.05-pbr-buffer30-paper-seed1-12354ca976": "7_1"}


@pytest.mark.slow
def test_a_sweep_prints_a_line_per_job_unless_it_is_verbose(command):
    sweep = ("-m", "strategy=finetune", "seed=0,1,2", "jobs_per_device=1", *SHORT)
    for ending in ("in ", "already finished"):
        lines = [line for line in command(*sweep).out.splitlines() if line]
        jobs = [line for line in lines if line.startswith("digits_lt-")]
        assert (len(jobs), len(lines) - len(jobs) <= 3) == (3, True)
        assert all("Class-IL" in line and f", {ending}" in line for line in jobs)
    assert command(*sweep, "verbose=true", "out=loud").out.count("After task 5/5") == 3
