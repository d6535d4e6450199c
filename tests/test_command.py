import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from toys import ROOT, SHORT, results

from rcl import check
from rcl.record.folder import RunFolder

DER_FILE = "_target_: rcl.strategies.der.DarkReplay\nsupports: {single_label: [reservoir]}\n"


def start(*arguments, flags=()):
    line = [sys.executable, *flags, "-m", "rcl.run", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, cwd=ROOT, encoding="utf-8", **pipes)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_runs_life_as_real_processes_see_it(command, tmp_path):
    arguments = ["epochs=6", "backbone.width=8", "threads=1", "seed=0"]
    out = f"out={tmp_path / '照片'}"
    first = start(*arguments, out)
    while not first.stdout.readline().startswith("Device"):
        assert first.poll() is None, first.stderr.read()
    first.send_signal(signal.SIGSTOP)
    status, _, err = command(*arguments, out)
    assert (status, "Another process is already training" in err) == (2, True)
    first.terminate()
    first.send_signal(signal.SIGCONT)
    assert first.communicate()[1] == "Stopped. The same command goes on from here.\n"
    assert first.returncode == 143

    shown, err = start(*arguments, out).communicate()
    assert err == ""
    assert "\x1b" not in shown
    assert re.search(r"(?s)206 .*precision.*after task 5 .*Summary: Class-IL .*Folder: ", shown)
    assert command(*arguments).status == 0
    assert results(tmp_path / "照片")[0]["weights_sha256"] == results()[0]["weights_sha256"]

    shown, imports = start(*arguments, out, flags=["-X", "importtime"]).communicate()
    assert shown.startswith("Skipped")
    assert " torch\n" not in imports
    assert " yaml\n" in imports


def test_the_run_folder_holds_the_whole_record(command):
    assert command(*SHORT, "out=2024_01", "strategy=derpp").status == 0
    (folder,) = Path("2024_01").iterdir()
    assert {path.name for path in folder.iterdir()} - {".lock"} == {
        *("result.json", "config.yaml", "stream.json", "sources.json", "predictions.npz"),
        *("log.csv", "buffer_counts.json", "model.pt", "strategy.pt"),
    }
    (result,) = results("2024_01")
    assert result["config"] == yaml.safe_load((folder / "config.yaml").read_text())
    assert result["stream"]["tasks"][4] == {"classes": ["8", "9"], "domain": "default", "train": 14}
    cost = result["cost"]
    assert cost["steps"] == 4 + 2 + 1 + 1 + 1
    assert 0 < cost["step_seconds"] < cost["train_seconds"] < cost["total_seconds"]
    assert 10**8 < cost["peak_memory_bytes"] < 10**10
    assert cost["buffer_bytes"] == 30 * (64 + 10 * (4 + 1 + 4) + 8 + 8)
    counts = json.loads((folder / "buffer_counts.json").read_text())["counts"]
    assert [sum(row) for row in counts] == [30] * 5


def test_a_damaged_result_is_named_and_rerun_mends_it(command):
    command(*SHORT)
    (file,) = Path("outputs").glob("*/result.json")
    for content in ('{"format": 1, "conf', '{"format": 1}', "[]"):
        file.write_text(content)
        status, _, err = command(*SHORT)
        assert (status, "result.json" in err, "rerun=true" in err) == (2, True, True)
    assert command(*SHORT, "rerun=true").status == 0
    assert RunFolder(file.parent).read_result()["cost"]["steps"] == 9


def test_an_out_that_cannot_be_written_is_a_mistake(command):
    Path("taken").write_text("a file")
    for sweep in ([], ["-m"]):
        status, _, err = command(*SHORT, *sweep, "out=taken")
        assert (status, len(err.splitlines()), "Set out" in err) == (2, 1, True)


def test_a_diverging_run_is_one_line_and_status_1(command):
    status, _, err = command(*SHORT, "lr=1e30")
    assert (status, len(err.splitlines()), "task 1" in err) == (1, 1, True)


def test_a_skip_says_when_features_were_asked_for_and_not_kept(command):
    command(*SHORT)
    assert "rerun=true" in command(*SHORT, "keep_features=true").out
    assert "without keep" not in command(*SHORT, "keep_features=true", "rerun=true").out


def test_help_lists_groups_and_keys(command, capfd):
    with pytest.raises(SystemExit):
        command("--help")
    assert re.search(
        r"(?s)strategy +the method .*agem, agem_r, .*weight_decay", capfd.readouterr().out
    )


def code_blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"))


@pytest.mark.slow
def test_the_page_on_writing_a_strategy_works_and_an_edit_is_noticed(command):
    page = "extending.md"
    Path("my_conf/strategy").mkdir(parents=True)
    source = Path("my_conf/mean_teacher.py")
    source.write_text(code_blocks(page, "python")[0])
    Path("my_conf/strategy/mean_teacher.yaml").write_text(code_blocks(page, "yaml")[0])
    checked, run, sweep = (line.split()[2:] for line in code_blocks(page, "sh")[0].splitlines())
    assert check.main(checked) == 0
    assert command(*run, *SHORT).status == 0
    assert "loss/consistency" in next(Path("outputs").glob("*/log.csv")).read_text()
    assert "4 jobs" in command(*sweep, "dry_run=true").out

    assert "rerun=true" not in command(*run, *SHORT).out
    source.write_text(source.read_text() + "# edited\n")
    del sys.modules["mean_teacher"]  # as in a new process
    assert re.search("Skipped.*\n.*\nThe code has changed.*rerun=true", command(*run, *SHORT).out)


def test_the_python_page_works(command):
    for block in code_blocks("extending.md", "python")[-2:]:
        exec(block, {})
    assert len(results()) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("supports: [unclosed", "line 1"),
        ("_target_: rcl.strategies.joint.Joint", "what it supports"),
        ("_target_: rcl.strategies.joint.Joint\nsupports: [single_label]", "what it supports"),
        ("_target_: nowhere.Mine\nsupports: {single_label: [none]}", "no module"),
        ("_target_: rcl.strategies.joint.Mine\nsupports: {single_label: [none]}", "has no Mine"),
        ("_target_: rcl.strategies.joint.Joint\nsupports: {single_label: [none]}\nx: 1", "'x'"),
        ("supports: {single_label: [none]}\nallowed: {x: [1]}", "allowed"),
        ("supports: {single_label: [none]}\nx: '1'\nallowed: {x: {above: 0}}", "not a number"),
        ("supports: {single_label: [none]}\nx:\nallowed: {x: {above: 0}}", "x has no value"),
        (f"{DER_FILE}alpha:", "strategy.alpha has no value"),
        (f"{DER_FILE}alpha: 0,5", "strategy.alpha='0,5' is not a number"),
        ("supports: {single_label: [none]}\nx: 1\nallowed: {x: {over: 0}}", "allowed"),
    ],
)
def test_a_users_file_wins_over_a_packaged_one_and_its_faults_are_named(command, content, cause):
    Path("mine/strategy").mkdir(parents=True)
    Path("mine/strategy/er.yaml").write_text(content)
    status, _, err = command("strategy=er", "--config-dir", "mine")
    assert status == 2
    assert cause in err
    assert len(err.splitlines()) <= 2


def test_the_help_explains_every_setting_and_sets_ablations_apart():
    from rcl.config.help_text import help_text
    from rcl.config.keys import TOP_LEVEL_TYPES

    text = help_text()
    assert [key for key in TOP_LEVEL_TYPES if f"\n  {key}" not in text] == []
    methods, _, rows = text.partition("rows of the ablations")
    assert ("lucir_lws" in methods, "pbr_linear" in methods, "pbr_linear" in rows) == (
        True,
        False,
        True,
    )
    assert "a kill can cost [30.0]" in text
