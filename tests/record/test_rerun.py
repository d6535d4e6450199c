"""A rerun costs the finished run nothing until it is whole, and goes on where it was stopped."""

import json
import os
import shutil
from pathlib import Path

import pytest
from toys import SHORT, Crash, CrashAt, Listener, experiment, fingerprint, results, train

from rcl.base.errors import Interrupted, UserError
from rcl.launch import job
from rcl.reporting import read_tables


def short(**settings):
    """10 steps. Each is saved before a watcher hears of it."""
    return experiment(epochs=1, checkpoint_seconds=0, **settings)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(short(keep_features=True), folder)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def stop(folder, step=7, **settings):
    with pytest.raises(Crash):
        train(short(**settings), folder, CrashAt(step), rerun=True)


def test_a_stopped_rerun_leaves_the_run_whole_and_the_same_call_finishes_it(run, trained):
    stop(run)
    assert contents(run) == contents(trained)
    assert read_tables(run).tally == "1 finished run."
    listener = Listener()
    result = train(short(), run, listener, rerun=True)
    assert listener.steps[0].step == 8
    assert result["config"]["keep_features"] is False
    assert fingerprint(run) == fingerprint(trained)
    unchanged = {name for name in contents(trained) if not name.startswith("features")}
    assert {path.name for path in run.iterdir()} == unchanged


def test_a_rerun_of_an_unfinished_run_starts_afresh_once(tmp_path):
    with pytest.raises(Crash):
        train(short(), tmp_path, CrashAt(9))
    stop(tmp_path, step=3)
    listener = Listener()
    train(short(), tmp_path, listener, rerun=True)
    assert listener.steps[0].step == 4


def test_a_stopped_rerun_starts_afresh_once_the_code_has_changed(run, monkeypatch):
    stop(run)
    monkeypatch.setattr("rcl.record.rerun.code_hash", lambda _: "edited")
    listener = Listener()
    train(short(), run, listener, rerun=True)
    assert listener.steps[0].step == 1


@pytest.mark.parametrize("cut_at", ["log.csv", "model.pt", "result.json"])
def test_a_replacement_that_was_cut_short_is_completed_without_training(run, monkeypatch, cut_at):
    def replace(source, target):
        if target == run / cut_at:
            raise KeyboardInterrupt
        os.replace(source, target)  # noqa: PTH105

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(KeyboardInterrupt):
            train(short(lr=0.01), run, rerun=True)
    assert not (run / "result.json").exists()  # it would describe the other model
    whole = json.loads((run / "replacement/result.json").read_bytes())
    listener = Listener()
    assert train(short(lr=0.01), run, listener, rerun=True) == whole
    assert not listener.steps
    assert {"config.yaml", "log.csv", "model.pt", "strategy.pt"} <= set(contents(run))


def test_a_stopped_sweep_of_reruns_goes_on_with_the_jobs_that_are_left(command, monkeypatch):
    sweep = ["-m", *SHORT, "strategy=ncm", "dataset.tasks=1", "seed=0,1", "jobs_per_device=1"]
    sweep = [word for word in sweep if word != "epochs=1"] + ["rerun=true"]
    trained, run_job = [], job.run_job

    def noted(config):
        trained.append(config["seed"])
        if len(trained) == 4:
            raise Interrupted(2)
        run_job(config)

    monkeypatch.setattr(job, "run_job", noted)
    assert [command(*sweep).status for _ in range(2)] == [0, 130]
    assert len(results()) == 2
    assert "already finished 1 job" in command(*sweep).out
    assert trained == [0, 1, 0, 1, 1]
    assert not list(Path("outputs/sweeps").glob("*.rerun"))


class Excel:
    """Windows, where a file that is open can be neither replaced nor deleted."""

    def __init__(self, monkeypatch):
        self.open, replace, unlink = set(), Path.replace, Path.unlink
        monkeypatch.setattr("rcl.base.files.on_windows", lambda: True)
        monkeypatch.setattr("rcl.base.files.PAUSES_SECONDS", (0,))
        monkeypatch.setattr(Path, "replace", lambda old, new: replace(old, self.unless_open(new)))
        monkeypatch.setattr(Path, "unlink", lambda p, **how: unlink(self.unless_open(p), **how))

    def unless_open(self, path):
        if path in self.open:
            raise PermissionError(13, "Access is denied")
        return path


def test_a_log_that_is_open_in_excel_stops_neither_a_run_nor_its_rerun(
    tmp_path, trained, monkeypatch
):
    (tmp_path / "log.csv").write_text("open")
    excel = Excel(monkeypatch)
    excel.open.add(tmp_path / "log.csv")
    for rerun in (False, True):
        train(short(), tmp_path, rerun=rerun)
        assert contents(tmp_path)["log.latest.csv"] == contents(trained)["log.csv"]
    excel.open.clear()
    train(short(), tmp_path, rerun=True)
    assert contents(tmp_path)["log.csv"] == contents(trained)["log.csv"]
    assert not [name for name in contents(tmp_path) if "latest" in name or "partial" in name]


def test_a_table_that_is_open_in_excel_is_named_and_the_rest_is_written(run, monkeypatch):
    from rcl.reporting import write_report

    report = write_report(run, figures=False)
    report.page.unlink()
    Excel(monkeypatch).open.add(next(run.glob("report/tables/*accuracy.csv")))
    with pytest.raises(UserError, match=r"accuracy\.csv, as it is read-only or open in another"):
        write_report(run, figures=False)
    assert report.page.exists()
