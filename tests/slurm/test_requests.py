"""What the real submitit asks of Slurm, as stand-ins for Slurm's programs receive it."""

import os
import shlex
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Slurm's stand-ins are scripts")

ANSWERS = {
    "sbatch": 'cp "$1" script; echo "Submitted batch job 77 on cluster far"',
    "scontrol": "echo 'MaxArraySize = 1001'",
    "squeue": """case "$*" in *--clusters=*) echo "CLUSTER: far";; esac
case "$*" in *--name=*) [ -f script ] && echo 77;; esac; true""",
    "srun": "true",
    "sacct": "true",
}


@pytest.fixture
def submit(command, tmp_path, monkeypatch):
    for program, answer in ANSWERS.items():
        (tmp_path / program).write_text(f'#!/bin/sh\necho "{program} $*" >> calls\n{answer}\n')
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("rcl.launch.cluster.prefetch", lambda _: None)
    monkeypatch.setattr("rcl.launch.cluster.LONGEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr("submitit.core.core.Job.results", lambda _: [None])  # or it would wait

    def run(*settings):
        typed = [f"{'+' * ('.' in s.partition('=')[0])}hydra.launcher.{s}" for s in settings]
        outcome = command("hydra/launcher=slurm", "report=false", *typed)
        lines = Path("script").read_text().splitlines()
        return outcome, {shlex.split(line)[1] for line in lines if line.startswith("#SBATCH")}

    return run


@pytest.mark.parametrize(
    ("settings", "asked"),
    [
        (["gres=scratch:10G"], "gres=scratch:10G gpus-per-node=1 mem=16GB cpus-per-task=4"),
        (["gres=gpu:a100:1", "mem_per_cpu=2G"], "gres=gpu:a100:1 mem-per-cpu=2G cpus-per-task=4"),
        (
            ["additional_parameters.gpus=1", "mem_per_gpu=9G", "cpus_per_gpu=2"],
            "gpus=1 mem-per-gpu=9G cpus-per-gpu=2",
        ),
    ],
)
def test_a_default_gives_way_to_another_request_for_its_resource(submit, settings, asked):
    _, flags = submit(*settings)
    resources = {flag for flag in flags if flag.startswith(("--gres", "--gpus", "--mem", "--cpus"))}
    assert resources == {f"--{word}" for word in asked.split()}


def test_the_queue_is_asked_for_ones_own_jobs_on_the_cluster_that_has_them(submit):
    outcome, flags = submit("additional_parameters.clusters=far")
    assert "--clusters=far" in flags
    assert "as Slurm job 77. `scancel --clusters=far 77` stops it." in outcome.out
    calls = [line.split() for line in Path("calls").read_text().splitlines()]
    asking = [call for call in calls if call[0] in ("squeue", "scontrol")]
    assert {call[0] for call in asking if "--clusters=far" in call} == {"squeue", "scontrol"}
    for call in asking:
        assert "--clusters=far" in call
        assert call[0] == "scontrol" or f"--user={os.getuid()}" in call
