"""Sweeps on a real Slurm with two cores and arrays of up to three. `make test-slurm` runs them."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from toys import ROOT, results

PARTS = '''
import os
import time
from pathlib import Path

from rcl.data.digits import digits_lt
from rcl.strategies.er import ExperienceReplay


class Held(ExperienceReplay):
    """Crawls through its third task for as long as the file `hold` exists."""

    def after_step(self, batch, outputs):
        super().after_step(batch, outputs)
        if self.task == 2 and Path("hold").exists():
            Path(f"holding{self.settings.seed}").touch()
            time.sleep(1)


def downloaded(**cut):
    copy = Path(f"downloaded{cut['seed']}")
    if not copy.exists():
        assert "SLURM_JOB_ID" not in os.environ, "A node has no network."
        copy.touch()
    return digits_lt(**cut)
'''
RUN = ["--config-dir", "mine", "strategy=held", "dataset=remote", "backbone.width=8", "threads=1"]
SLURM = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=null", "report=false"]
SLURM += ["hydra.launcher.cpus_per_task=1"]
LONG = ["epochs=20", "checkpoint_seconds=1"]  # held, the third task takes 80 seconds


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    assert "SLURM_CONF" in os.environ, "Run this through `make test-slurm`."
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for group, shipped, name, target in [
        ("strategy", "er", "held", "Held"),
        ("dataset", "digits_lt", "remote", "downloaded"),
    ]:
        Path("mine", group).mkdir(parents=True)
        text = (ROOT / "conf" / group / f"{shipped}.yaml").read_text()
        own = text.partition("_target_: ")[2].partition("\n")[0]
        Path("mine", group, f"{name}.yaml").write_text(text.replace(own, f"parts.{target}"))
    Path("mine/parts.py").write_text(PARTS)
    yield
    slurm("scancel", "--me")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def queue():
    return slurm("squeue", "--array", "--noheader", "--format=%i", "--partition=main").split()


def start(*arguments):
    line = [sys.executable, "-m", "rcl.run", *RUN, *arguments]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(command, status=0):
    shown = command.communicate(timeout=600)[0]
    assert command.returncode == status, shown
    return shown


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def logs(out="outputs"):
    return [log.read_text() for log in sorted(Path(out).glob("sweeps/slurm/*/*_log.out"))]


def arrays(out="outputs"):
    records = Path(out).glob("sweeps/arrays/*.json")
    return sorted(len(json.loads(record.read_bytes())["folders"]) for record in records)


def weights(out):
    return [result["weights_sha256"] for result in results(out)]


def test_a_sweep_keeps_to_the_array_limit_outlives_failures_and_ends_with_the_report():
    out = "Fotos é (2)"
    axes = ["epochs=1", "lr=0.03,1e38", "seed=0,1", f"out={out}"]
    shown = finish(start(*SLURM, *axes, "report=true"), status=1)
    assert arrays(out) == [1, 3]
    assert shown.count("is not finite") == 2
    assert "Sweep ended: 2 done, 2 failed." in shown
    assert "2 finished runs, 2 failed." in shown
    finish(start("epochs=1", "out=alone"))
    assert weights(out)[:1] == weights("alone")


def test_the_same_command_after_a_logout_trains_nothing_twice():
    Path("hold").touch()
    arguments = [*SLURM, *LONG, "seed=0,1,2,3", "hydra.sweeper.max_batch_size=3"]
    first = start(*arguments)
    wait_for(Path("holding0").exists)
    first.kill()
    finish(first, status=-signal.SIGKILL)
    submitted = queue()
    assert len(submitted) == 3

    second = start(*arguments)
    assert any("Already in Slurm's queue: 3" in line for line in second.stdout)
    assert any("1 more wait for this command" in line for line in second.stdout)
    assert queue() == submitted
    Path("hold").unlink()
    assert "Sweep ended: 4 done, 0 failed." in finish(second)
    assert "4 done, 0 to run" in finish(start(*arguments))
    assert [log.count("\nRun remote") for log in logs()] == [1] * 4


def pre_empt():
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wait", "--wrap=true")


def warn_of_the_time_limit():
    slurm("scancel", "--signal=USR2", *queue())


@pytest.mark.parametrize("interrupt", [pre_empt, warn_of_the_time_limit])
def test_an_interrupted_job_is_requeued_and_resumes_even_in_a_rerun(interrupt):
    finish(start(*LONG))
    unbroken = weights("outputs")
    Path("hold").touch()
    sweep = start(*SLURM, *LONG, "rerun=true")
    wait_for(Path("holding0").exists)
    assert weights("outputs") == unbroken  # the finished run stays meanwhile
    interrupt()
    wait_for(lambda: logs()[0].count("Starting with JobEnvironment") == 2)
    Path("hold").unlink()
    assert "Sweep ended: 1 done, 0 failed." in finish(sweep)
    assert "Resuming in task 3" in logs()[0].rpartition("Starting with JobEnvironment")[2]
    assert weights("outputs") == unbroken


def test_a_cancelled_job_fails_alone_and_the_same_command_resumes_it():
    Path("hold").touch()
    arguments = [*SLURM, *LONG, "seed=0,1"]
    sweep = start(*arguments)
    wait_for(Path("holding0").exists)
    (cancelled,) = [job for job in queue() if job.endswith("_0")]
    slurm("scancel", cancelled)
    wait_for(lambda: cancelled not in queue())
    Path("hold").unlink()
    shown = finish(sweep, status=1)
    assert f"Slurm job {cancelled} ended with no result" in shown
    assert "Sweep ended: 1 done, 1 failed." in shown
    assert len(list(Path("outputs").glob("*seed0*/failure.json"))) == 1
    assert "Sweep ended: 2 done, 0 failed." in finish(start(*arguments))
    assert sum("Resuming in task 3" in log and "Summary" in log for log in logs()) == 1


def test_memory_can_be_asked_for_by_the_core():
    shown = finish(start(*SLURM, "epochs=1", "hydra.launcher.mem_per_cpu=2G"))
    assert "Sweep ended: 1 done, 0 failed." in shown


def test_a_refused_submission_is_two_lines_and_costs_no_result():
    finish(start("epochs=1"))
    before = results()
    shown = finish(start(*SLURM, "epochs=1", "rerun=true", "hydra.launcher.partition=x"), status=2)
    assert "invalid partition" in shown.splitlines()[-2]
    assert results() == before
