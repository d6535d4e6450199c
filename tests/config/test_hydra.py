"""Hydra's own habits."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml
from pictures import write_classes
from toys import EXAMPLES, SHORT, results, shipped, write_files

from rcl.__main__ import main
from rcl.config.loading import load_config

NESTED = {
    "strategy/nested.yaml": """
        _target_: nested.Nested
        supports: {single_label: [none]}
        shape: {depth: 1, widths: [2, 3]}
        weight: 5
        allowed: {weight: {at_least: 0}}
    """,
    "nested.py": """
        from dataclasses import dataclass
        from rcl.strategies.base import Strategy

        @dataclass
        class Nested(Strategy):
            shape: dict
            weight: int = 7
            extra: int = 0

            def remark(self):
                return f"Got {self.shape} {self.weight} {self.extra}."
    """,
}
RECORDER = {
    "hydra/callbacks/record.yaml": "record: {_target_: recorder.Recorder}",
    "recorder.py": """
        from hydra.experimental.callback import Callback

        def note(*words):
            with open("events.txt", "a") as file:
                print(*words, file=file)

        class Recorder(Callback):
            def on_run_start(self, config, **_): note("run")
            def on_multirun_start(self, config, **_): note("multirun")
            def on_job_start(self, config, **_): note("start", config.seed)
            def on_job_end(self, config, job_return, **_):
                note("end", config.seed, job_return.return_value)
    """,
}


@pytest.mark.parametrize("sweep", [[], ["-m"]], ids=["single", "launched"])
def test_nested_added_and_deleted_settings_reach_the_method(command, sweep):
    write_files("mine", NESTED)
    changes = ["strategy.shape.depth=4", "strategy.shape.widths.1=9", "+strategy.extra=2"]
    done = command(*sweep, "-cd", "mine", "strategy=nested", *changes, "~strategy.weight", *SHORT)
    assert "Got {'depth': 4, 'widths': [2, 9]} 7 2." in done.out, done.err


@pytest.mark.parametrize(
    ("shorthand", "plain"),
    [
        ("strategy={alpha:0.3,beta:1}", "strategy.alpha=0.3 strategy.beta=1"),
        ("first_task={epochs:3}", "first_task.epochs=3"),
        ("strategy.alpha=${strategy.beta}", "strategy.alpha=0.5"),
        ("first_task.epochs=${batch_size}", "first_task.epochs=32"),
        ("out=runs/${strategy.name}", "out=runs/derpp"),
        ("out=runs/${hydra:runtime.choices.dataset}", "out=runs/cifar10_lt"),
        ("out=${oc.env:SCRATCH}/runs", "out=big/runs"),
        ("~augmentation", "augmentation=none"),
        ("~epochs", "epochs=10"),
        ("logger=wandb ~logger", ""),
        ("++strategy.alpha=2", "strategy.alpha=2"),
    ],
)
def test_a_shorthand_gives_what_it_stands_for(shorthand, plain, monkeypatch):
    monkeypatch.setenv("SCRATCH", "big")
    base = ["strategy=derpp", "dataset=cifar10_lt"]
    assert load_config(*base, *shorthand.split()) == shipped(*base, *plain.split())


def test_a_tuned_file_can_be_left_out():
    rates = [shipped("strategy=er", "dataset=cifar10_lt", *more)["lr"] for more in ([], ["~tuned"])]
    assert rates == [0.1, 0.03]


def test_a_plus_changes_only_the_jobs_that_have_the_setting(command):
    assert "2 jobs" in command("-m", "strategy=er,der", "+strategy.alpha=2", "dry_run=true").out


def test_config_dirs_add_up_and_the_later_wins(tmp_path):
    tuned = "# @package _global_\nlr: "
    write_files(tmp_path / "a", {"tuned/er/digits_lt.yaml": tuned + "0.5"})
    write_files(tmp_path / "b", {"tuned/er/digits_lt.yaml": tuned + "0.7"})
    folders = [tmp_path / "a", EXAMPLES, tmp_path / "b"]
    config = load_config("strategy=er", "backbone=perceptron", config_dir=folders)
    assert (config["lr"], config["backbone"]["hidden"]) == (0.7, 64)


def test_cfg_prints_the_chosen_part(command):
    def printed(*arguments):
        return yaml.safe_load(command("out=there", "--cfg", *arguments).out)

    assert printed("job", "--resolve") == shipped("out=there")
    assert printed("job", "--package", "buffer")["size"] == 30
    assert printed("hydra")["hydra"]["sweep"]["dir"] == "${home:${out}}/sweeps"
    assert printed("hydra", "--resolve")["hydra"]["sweep"]["dir"] == "there/sweeps"
    assert {"hydra", "lr"} <= printed("all").keys()


def rcl(*arguments, **environment):
    script = Path(sysconfig.get_path("scripts"))
    path = f"{script}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        arguments, env=os.environ | environment | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_info_shows_which_files_a_job_is_made_from():
    listed = rcl("rcl", "run", "strategy=er", "dataset=cifar10_lt", "--info", "defaults")
    assert all(name in listed for name in ("tuned/er/cifar10_lt", "buffer/reservoir", "loss/ce"))


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("rcl rep", "report"),
        ("rcl run -m strategy=derp", "strategy=derpp"),
        ("rcl run strategy=derpp strategy.al", "strategy.allowed. strategy.alpha="),
        (f"rcl check --config-dir {EXAMPLES} backbone=per", "backbone=perceptron"),
    ],
    ids=["command", "option", "setting", "own option"],
)
def test_tab_completion_in_bash(line, offers):
    script = 'eval "$(rcl -sc install=bash)"; complete -p rcl >&2 && hydra_bash_completion'
    words = f"COMP_CWORD={len(line.split()) - 1} COMP_LINE='{line}'"
    assert rcl("bash", "-c", f'{words}; {script}; echo "${{COMPREPLY[@]}}"').strip() == offers


def test_the_console_script_names_a_wrong_command(capsys):
    assert (main(["rum"]), main([])) == (2, 0)
    out, err = capsys.readouterr()
    assert ("predict" in out, "Did you mean run?" in err) == (True, True)


@pytest.mark.parametrize(
    "how",
    [
        [],
        ["-m", "seed=0,1", "jobs_per_device=1"],
        pytest.param(["-m", "seed=0,1", "jobs_per_device=2"], marks=pytest.mark.slow),
    ],
    ids=["single", "in turn", "workers"],
)
def test_job_callbacks_see_each_job_and_its_validation_score(command, how):
    write_files("mine", RECORDER)
    done = command("-cd", "mine", "hydra/callbacks=record", "split=val", *how, *SHORT)
    assert done.status == 0, done.err
    scores = {run["config"]["seed"]: run["summary"]["class_il"] for run in results()}
    expected = [f"start {seed}" for seed in scores] + [f"end {s} {x}" for s, x in scores.items()]
    first, *events = Path("events.txt").read_text().splitlines()
    assert (first, sorted(events)) == ("multirun" if how else "run", sorted(expected))


def test_optuna_finds_the_trial_with_the_best_validation_score(command):
    sweeper = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.seed=0"]
    method = ["strategy=er", "buffer.once=true", "imbalance_ratio=0.1", "split=val", *SHORT]
    done = command(*sweeper, *method, "lr=tag(log,interval(1e-4,1))")
    assert done.status == 0, done.err
    found = yaml.safe_load(Path("outputs/sweeps/optimization_results.yaml").read_text())
    scores = {run["config"]["lr"]: run["summary"]["class_il"] for run in results()}
    assert (len(scores), len(set(scores.values())) > 1) == (3, True)
    assert found["best_value"] == scores[found["best_params"]["lr"]] == max(scores.values())


def test_paths_can_be_swept_and_a_comma_can_be_part_of_one(command):
    for name in ("a", "b", "a,c"):
        write_classes(name, {"cat": 4, "dog": 4})
    listed = ["-m", "dataset=folder", "dataset.image_size=8", "dry_run=true"]
    assert "2 jobs" in command(*listed, "dataset.path=a,b").out
    assert "1 job " in command(*listed, "dataset.path=a,c").out


def test_an_error_of_the_system_is_a_line(command):
    status, _, err = command("out=" + "x" * 300, *SHORT)
    assert (status, len(err.splitlines()), "too long" in err) == (2, 1, True)


def test_all_spellings_of_a_parent_name_one_run(command):
    command(*SHORT, "out=first")
    (parent,) = Path("first").iterdir()
    write_files(".", {"new/0/1.png": ""})
    Path("link").symlink_to(parent)

    def name(spelling):
        done = command(
            "dataset=folder", "dataset.path=new", f"continue_from={spelling}", "dry_run=true"
        )
        return done.out.split()[-1]

    assert len({*map(name, [parent, f"./{parent}/", parent.absolute(), "link"])}) == 1
