import csv
from dataclasses import replace
from pathlib import Path

import pytest
from lightning import Callback
from lightning.pytorch import callbacks as stock
from lightning.pytorch.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import EXAMPLES, SHORT, Crash, CrashAt, Listener, experiment, logged, train

from rcl.base.errors import UserError


class Diary(Callback):
    def __init__(self):
        self.epochs = []

    def on_train_epoch_end(self, trainer, learner):
        loss = float(trainer.callback_metrics["loss"])
        self.epochs.append(
            (learner.phase + 1, trainer.current_epoch + 1, trainer.global_step, loss)
        )

    def state_dict(self):
        return {"epochs": self.epochs}

    def load_state_dict(self, state):
        self.epochs = state["epochs"]


def with_callbacks(*callbacks, **settings):
    return replace(experiment(checkpoint_seconds=0, **settings), callbacks=callbacks)


@pytest.mark.parametrize("kill", [None, 3, 5, 10, 13])
def test_a_callback_sees_each_epoch_once_and_changes_nothing(tmp_path, kill):
    if kill:
        with pytest.raises(Crash):
            train(with_callbacks(Diary()), tmp_path / "run", CrashAt(kill))
    diary = Diary()
    result = train(with_callbacks(diary), tmp_path / "run")
    assert result["weights_sha256"] == train(experiment(), tmp_path / "plain")["weights_sha256"]
    assert [entry[2] for entry in diary.epochs] == [5, 10, 13, 16, 18, 20]
    seen = {entry[:2]: entry[3] for entry in diary.epochs}
    assert seen == pytest.approx(logged(tmp_path / "run", "loss/classification"))


@pytest.mark.parametrize("kill", [None, 10, 12, 15])
def test_early_stopping_ends_each_task_on_its_own(tmp_path, kill):
    def run():
        return with_callbacks(stock.EarlyStopping("loss", min_delta=99, patience=2), epochs=9)

    if kill:
        with pytest.raises(Crash):
            train(run(), tmp_path, CrashAt(kill))
    assert train(run(), tmp_path)["cost"]["steps"] == 3 * (5 + 3 + 2)


def test_lightnings_checkpoints_and_rate_monitor_work(tmp_path):
    callbacks = [
        stock.ModelCheckpoint(tmp_path / "kept", save_top_k=-1),
        stock.LearningRateMonitor(),
    ]
    run = replace(with_callbacks(*callbacks), loggers=[CSVLogger(tmp_path, "csv", "")])
    train(run, tmp_path / "run")
    assert len(list(tmp_path.glob("kept/*.ckpt"))) == 6
    assert "lr-SGD" in (tmp_path / "csv/metrics.csv").read_text()


class Clipping(Callback):
    def on_before_optimizer_step(self, *_): ...


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (Clipping(), "would never be called"),
        (stock.StochasticWeightAveraging(0.1), "not supported"),
        (stock.LearningRateMonitor(), "no logger"),
        (stock.EarlyStopping("val_loss"), "`loss`"),
    ],
    ids=lambda case: type(case).__name__,
)
def test_a_callback_that_cannot_work_is_refused(tmp_path, callback, message):
    with pytest.raises(UserError, match=message):
        train(with_callbacks(callback), tmp_path)


def test_tensorboard_reads_the_log_and_a_callbacks_own_values(command):
    line = ["-cd", EXAMPLES, "logger=tensorboard", "callbacks=weight_norm", *SHORT]
    assert (command(*line).status, command(*line, "rerun=true").status) == (0, 0)
    (run,) = Path("outputs").iterdir()
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    shown = [event.value for event in events.Scalars("score/class_il")]
    assert shown == pytest.approx(list(logged(run, "score/class_il").values()))
    assert len(events.Scalars("weight_norm")) == 5


def test_the_csv_logger_is_whole_after_a_resume(tmp_path):
    def run():
        return replace(with_callbacks(), loggers=[CSVLogger(tmp_path, "csv", "")])

    with pytest.raises(Crash):
        train(run(), tmp_path / "run", CrashAt(14))
    train(run(), tmp_path / "run")
    with (tmp_path / "csv/metrics.csv").open() as file:
        shown = [row["loss/classification"] for row in csv.DictReader(file)]
    expected = logged(tmp_path / "run", "loss/classification").values()
    assert [float(value) for value in shown if value] == list(expected)


def test_a_broken_logger_costs_no_run(tmp_path):
    (tmp_path / "file").touch()
    listener = Listener()
    run = replace(experiment(), loggers=[CSVLogger(tmp_path / "file")])
    assert train(run, tmp_path / "run", listener)["cost"]["steps"] == 20
    assert sum("goes on without it" in line for line in listener.lines) == 1
