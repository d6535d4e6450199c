import errno
import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass, replace

import pytest
import torch
from toys import Crash, CrashAt, Listener, experiment, fingerprint, train

from rcl.base.errors import Interrupted, RunBusyError, UserError
from rcl.record.folder import RunFolder
from rcl.record.watcher import Watcher
from rcl.strategies.base import Strategy

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def stateful(strategy="derpp", multi_label=False):
    """20 steps on the single-label toy, whose tasks end after steps 10 and 16."""
    optimizer = {"optimizer": "adam", "lr": 0.01} if multi_label else {"momentum": 0.9}
    if strategy == "blp":
        optimizer = {"optimizer": "muon", "lr": 0.01}
    return experiment(strategy, multi_label, schedule="cosine", checkpoint_seconds=0, **optimizer)


def ending(run, folder, *watchers):
    result = train(run, folder, *watchers)
    log = (folder / "log.csv").read_text()
    return fingerprint(folder), result["matrices"], result["cost"]["steps"], log


def crash(run, folder, step):
    with pytest.raises(Crash):
        train(run, folder, CrashAt(step))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return ending(stateful(), tmp_path_factory.mktemp("unbroken"))


@pytest.mark.parametrize("case", [("joint", False), ("pnn", False), ("rclp", True)])
def test_a_run_resumes_to_the_unbroken_runs_state_scores_and_log(case, tmp_path):
    run, listener = stateful(*case), Listener()
    for step in (3, 10, 12, 17):
        crash(run, tmp_path / "broken", step)
    assert ending(run, tmp_path / "broken", listener) == ending(run, tmp_path / "whole")
    assert listener.steps[0].step == 18
    assert not list((tmp_path / "broken").glob("checkpoint*"))
    assert not (tmp_path / "broken" / "failure.json").exists()


@dataclass
class Counting(Strategy):
    def setup(self):
        self.scales = []

    def start_task(self, data):
        self.scales.append(torch.rand(()))

    def training_data(self, data):
        return data[torch.randperm(len(data))[1:]]

    def losses(self, batch):
        losses, outputs = super().losses(batch)
        return {"scaled": sum(self.scales) * losses["stream"]}, outputs


def test_a_users_attributes_and_random_hooks_resume_with_no_code_for_it(tmp_path):
    run = replace(stateful("finetune"), strategy=Counting())
    crash(run, tmp_path / "broken", 11)
    assert ending(run, tmp_path / "broken") == ending(run, tmp_path / "whole")


class SignalAt(Watcher):
    def __init__(self, number, moment):
        self.number, self.moment = number, moment

    def send(self, *_):
        os.kill(os.getpid(), self.number)

    def stepped(self, position):
        if position.step == 12 and self.moment == "step":
            self.send()
        if position.step == 12 and self.moment == "writing":
            os.fsync = self.send
        if position.step == 12 and self.moment == "rotating":
            rename = os.replace
            os.replace = lambda *paths: (rename(*paths), self.send())

    def task_scored(self, position, scores):
        if position.task == 2 and self.moment == "task end":
            self.send()


def train_until_killed(folder, moment):
    train(stateful(), folder, SignalAt(signal.SIGKILL, moment))


@posix_only
def test_sigkill_at_any_moment_costs_nothing(unbroken, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rcl.config.build", "torch._dynamo"])
    for moment in ("step", "task end", "writing", "rotating"):
        process = context.Process(target=train_until_killed, args=(tmp_path / moment, moment))
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        listener = Listener()
        assert ending(stateful(), tmp_path / moment, listener) == unbroken
        assert listener.steps[0].step > 12


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("moment", "next_step"), [("step", 13), ("task end", 17)])
def test_a_signal_saves_the_very_step(unbroken, tmp_path, number, moment, next_step):
    run, listener, handler = stateful(), Listener(), signal.getsignal(number)
    run.settings.checkpoint_seconds = 1000
    with pytest.raises(Interrupted) as stop:
        train(run, tmp_path, SignalAt(number, moment))
    assert stop.value.exit_status == 128 + number
    assert signal.getsignal(number) is handler
    assert not (tmp_path / "failure.json").exists()
    assert ending(run, tmp_path, listener) == unbroken
    assert listener.steps[0].step == next_step


def flip_a_bit(content):
    return content[:9000] + bytes([content[9000] ^ 1]) + content[9001:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:-50], lambda _: b""])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(unbroken, tmp_path, damage):
    crash(stateful(), tmp_path, 13)
    newest, listener = tmp_path / "checkpoint.pt", Listener()
    newest.write_bytes(damage(newest.read_bytes()))
    assert ending(stateful(), tmp_path, listener) == unbroken
    assert "checkpoint.pt is damaged" in listener.lines[0]
    assert listener.steps[0].step == 13


def test_a_full_disk_keeps_the_last_checkpoint(unbroken, tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    class FillDisk(Watcher):
        def stepped(self, position):
            if position.step == 12:
                monkeypatch.setattr(os, "fsync", no_space)

    with pytest.raises(UserError, match=r"checkpoint\.pt: No space left"):
        train(stateful(), tmp_path, FillDisk())
    monkeypatch.undo()
    assert not list(tmp_path.glob("*.partial"))
    listener = Listener()
    assert ending(stateful(), tmp_path, listener) == unbroken
    assert listener.steps[0].step == 13


def test_a_run_that_is_held_is_not_trained_twice(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(RunBusyError):
        train(stateful(), tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []


@pytest.mark.parametrize("finished", [False, True])
def test_other_data_or_settings_are_never_mixed_in_and_rerun_starts_afresh(tmp_path, finished):
    train(stateful(), tmp_path) if finished else crash(stateful(), tmp_path, 5)
    with pytest.raises(UserError, match="other settings"):
        train(stateful("er"), tmp_path)
    changed, listener = stateful(), Listener()
    changed.stream.train.images[0, 0, 0] += 1
    with pytest.raises(UserError, match="data has changed"):
        train(changed, tmp_path)
    assert train(changed, tmp_path, listener, rerun=True)["stream"]["hash"] == changed.stream.hash
    assert len(listener.steps) == 20


def test_a_resume_keeps_its_precision_and_records_what_else_changed(tmp_path, monkeypatch):
    run = stateful()
    run.hardware.precision = "auto"
    monkeypatch.setattr("rcl.training.device.hardware.computes_bf16", lambda _: False)
    crash(run, tmp_path, 5)
    monkeypatch.setattr("rcl.training.device.hardware.computes_bf16", lambda _: True)
    monkeypatch.setattr("rcl.training.experiment.code_hash", lambda _: "edited")
    run.hardware.threads, listener = 2, Listener()
    result = train(run, tmp_path, listener)
    assert result["environment"]["precision"] == "fp32"
    assert listener.lines[1:] == result["notes"]
    assert "rerun=true" in result["notes"][0]
    assert "threads 1 is now 2" in result["notes"][1]
