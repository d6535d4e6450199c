import json
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
from toys import SHORT, Crash, CrashAt, experiment, results, train

from rcl.results.wandb_view import WandbView


@pytest.fixture(autouse=True)
def logged_out(monkeypatch, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in ("WANDB_API_KEY", "WANDB_MODE", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("NETRC", str(home / "netrc"))
    yield
    wandb.teardown()


def read_back(file):
    line = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(file)]
    text = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    return [json.loads(record) for record in text.splitlines()]


def test_each_job_is_one_offline_run_with_its_losses_and_scores(command):
    status, out, err = command("-m", *SHORT, "logger=wandb", "seed=0,1,2")
    assert (status, err) == (0, "")
    assert out.count("not logged in, so this run is logged offline") == 3
    wandb.teardown()
    files = sorted(Path("outputs").glob("*/wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == len(files) == 3
    history = [row["history"]["item"] for row in read_back(files[0]) if "history" in row]
    assert [row["step"] for row in history if "loss/stream" in row] == [4, 6, 7, 8, 9]
    assert history[-1]["score/class_il"] == results()[0]["summary"]["class_il"]


def test_a_resumed_job_keeps_its_id(tmp_path):
    def view():
        return WandbView(project="test", entity=None, mode="offline")

    with pytest.raises(Crash):
        train(experiment(), tmp_path, view(), CrashAt(12))
    resumed = view()
    first_id = next(tmp_path.glob("wandb/offline-run-*/*.wandb")).stem.removeprefix("run-")
    train(experiment(), tmp_path, resumed)
    assert resumed.run.id == first_id
