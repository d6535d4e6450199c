import io
import itertools
from pathlib import Path

import pytest
from rich.console import Console
from toys import Listener, experiment, train

from rcl.loggers.terminal import Pace, Terminal
from rcl.record.folder import RunFolder
from rcl.record.watcher import Opening, Position


def watch(step_seconds, steps, protocol="paper", **console):
    """What the terminal shows in the first minute of a run."""
    screen, now = Console(file=io.StringIO(), _environ={}, **console), 0
    terminal = Terminal(screen, clock=lambda: now)
    stream = {"tasks": [{"classes": ["[bold]a"], "domain": "default", "train": 7}]}
    hardware = {"device": "cpu", "device_name": "x", "precision": "fp32", "threads": 1}
    config = {"epochs": 1, "protocol": protocol}
    terminal.opened(Opening(RunFolder(Path("run")), config, stream, hardware))
    for step in range(1, int(60 / step_seconds)):
        now = step * step_seconds
        terminal.stepped(Position(1, 1, 1, step, steps, steps - step))
    terminal.close()
    return screen.file.getvalue()


@pytest.mark.parametrize("in_terminal", [False, True])
def test_a_run_of_hours_says_so_once_within_a_minute(in_terminal):
    shown = watch(2, 19500, force_terminal=in_terminal)
    assert shown.count("about 10.8 hours here. protocol=quick") == 1
    assert "protocol=quick" not in watch(2, 19500, "quick")
    assert "will take" not in watch(0.2, 3900)


def test_a_pipe_gets_a_few_plain_lines_with_the_time_left_and_a_terminal_a_bar():
    piped = watch(0.5, 1220)
    assert piped.splitlines()[-2:] == [
        "Task 1/1, epoch 1/1, step 20/1220, 10 min left",
        "Task 1/1, epoch 1/1, step 80/1220, 10 min left",
    ]
    assert "[bold]a" in piped
    assert "━" in watch(0.5, 1220, force_terminal=True)


def test_a_pause_does_not_count_as_a_slow_step():
    pace = Pace()
    left = [pace.seconds_left(Position(1, 1, 1, 1, 99, 50), now) for now in (0, 2, 4, 900, 902)]
    assert left == [None, 100, 100, 100, 100]


def test_the_work_left_counts_down_and_foresees_replay(tmp_path):
    listener = Listener()
    train(experiment("rclp"), tmp_path, listener)
    assert [(at.step, at.steps) for at in listener.steps] == [(n, 20) for n in range(1, 21)]
    work = [at.work_left for at in listener.steps]
    assert (work[0], work[-1]) == (9 + 2 * 10, 0)
    assert all(before > after for before, after in itertools.pairwise(work))


def test_the_steps_foreseen_include_later_stages_and_joined_exemplars(tmp_path):
    listener = Listener()
    train(experiment("wa"), tmp_path / "joined", listener)
    assert {at.steps for at in listener.steps} == {len(listener.steps)}
    plain, listener = len(listener.steps), Listener()
    staged = experiment("wa", False, "strategy.lws=true", "strategy.lws_epochs=2")
    train(staged, tmp_path / "staged", listener)
    assert listener.steps[0].steps == 2 * plain
