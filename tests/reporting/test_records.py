"""Hand-made run records for the report's tests, and the tests of reading them."""

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rcl.base.errors import UserError
from rcl.record.identity import run_name
from rcl.report import main
from rcl.reporting import read_tables, write_report

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "fixtures" / "format1"
(STORED_RESULT,) = STORED.glob("*/result.json")
TEMPLATE = json.loads(STORED_RESULT.read_text())


def changed(record, changes):
    record = copy.deepcopy(record)
    for key, value in changes.items():
        *groups, last = key.split(".")
        place = record
        for group in groups:
            place = place[group]
        place[last] = value
    return record


def config_of(strategy="er", seed=0, settings=None):
    target = "rcl.strategies.joint.Joint" if strategy == "joint" else f"methods.{strategy}"
    own = {"strategy": {"name": strategy, "_target_": target}, "seed": seed}
    if strategy in ("joint", "finetune"):
        own["buffer"] = {"name": "none", "size": 0}
    return changed(TEMPLATE["config"], own | (settings or {}))


def save(folder, config, score, parts=None, name=None):
    """A finished run whose Class-IL is `score`. `parts` replaces parts of its result."""
    own = {"config": config, "summary.class_il": score, "stream.hash": f"data{config['seed']}"}
    path = folder / (name or run_name(config))
    path.mkdir(parents=True)
    (path / "result.json").write_text(json.dumps(changed(TEMPLATE, own | (parts or {}))))
    return path


def save_seeds(folder, strategy, scores, settings=None, parts=None):
    seeds = scores.items() if isinstance(scores, dict) else enumerate(scores)
    return [save(folder, config_of(strategy, seed, settings), of, parts) for seed, of in seeds]


def save_multi_label(folder, config, f1, parts=None):
    summary = {"f1": f1, "auroc": 0.9, "ap": 0.8, "always_yes_f1": 0.195, "forgetting": 0.25}
    own = {"summary": summary, "matrices": {"f1": [[0.8], [0.6, f1]]}, "per_class": {}}
    return save(folder, config, None, own | (parts or {}))


def plan(folder, configs):
    jobs = [{"folder": run_name(config), "overrides": [], "config": config} for config in configs]
    (folder / "sweeps").mkdir(exist_ok=True)
    (folder / "sweeps" / "0123456789.json").write_text(json.dumps({"format": 1, "jobs": jobs}))


def table_of(report, ending):
    (table,) = (table for table in report.tables if table.name.endswith(f"-{ending}"))
    return table


def lines_of(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def column(table, title):
    return {line["Method"]: line[title] for line in lines_of(table)}


def test_the_command_reports_the_stored_fixture_without_torch(tmp_path):
    shutil.copytree(STORED, tmp_path / "Fotos é (2)")
    program = (
        "import sys; from rcl.report import main; status = main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules; sys.exit(status)"
    )
    arguments = [sys.executable, "-c", program, tmp_path / "Fotos é (2)", "--no-figures"]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "39.80 (1)§" in done.stdout
    assert "1 finished run, 1 unfinished." in done.stdout
    assert (tmp_path / "Fotos é (2)" / "report" / "index.html").exists()


@pytest.mark.parametrize(
    "content",
    [
        "",
        json.dumps(TEMPLATE)[:500],
        "[1, 2]",
        '{"accuracy": 0.9}',
        '{"format": 1}',
        *(
            json.dumps(changed(TEMPLATE, change))
            for change in (
                {"format": 2},
                {"summary.class_il": "high"},
                {"summary.bwt": float("nan")},
                {"summary.class_il": 39.8},
                {"summary": {}},
                {"matrices.class_il": []},
                {"config.strategy": "er"},
                {"config.seed": None},
                {"stream.tasks": []},
                {"findings": [{"class": "Mass"}]},
            )
        ),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_damaged_result_is_named_and_the_rest_reported(tmp_path, capsys, content):
    save_seeds(tmp_path, "er", [0.5])
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "result.json").write_text(content)
    assert main([str(tmp_path), "--no-figures"]) == 2
    out, err = capsys.readouterr()
    assert "50.00 (1)" in out
    assert str(tmp_path / "bad" / "result.json") in err
    assert len(err.splitlines()) == 2
    assert "bad/result.json" in (tmp_path / "report" / "index.html").read_text()
    assert (tmp_path / "bad" / "result.json").read_text() == content


@pytest.mark.parametrize(
    ("name", "words"), [(".", "holds no run"), ("absent", "is not a folder"), (None, "Give one")]
)
def test_a_folder_without_runs_gets_one_line(tmp_path, capsys, name, words):
    assert main([str(tmp_path / name)] if name else []) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not list(tmp_path.iterdir())


def test_a_report_that_cannot_be_written_gets_a_message(tmp_path):
    save_seeds(tmp_path, "er", [0.5])
    (tmp_path / "report").write_text("my notes")
    with pytest.raises(UserError, match="Cannot write"):
        write_report(tmp_path, figures=False)
    assert (tmp_path / "report").read_text() == "my notes"


def test_a_copied_run_counts_once(tmp_path):
    (path,) = save_seeds(tmp_path, "er", [0.5])
    shutil.copytree(path, tmp_path / "older" / "backup")
    report = read_tables(tmp_path)
    assert column(report.tables[0], "Ratio 0.05 Class-IL") == {"ER": "50.00 (1)"}
    assert "backup is left out" in report.records.copies[0]
    assert not (tmp_path / "report").exists()


def test_a_folder_of_links_reports_the_linked_runs(tmp_path):
    (tmp_path / "chosen").symlink_to(STORED_RESULT.parent)
    assert column(read_tables(tmp_path).tables[0], "Ratio 0.05 Class-IL") == {"PBR": "39.80 (1)"}


def test_a_new_report_drops_its_stale_files_and_keeps_the_users(tmp_path):
    (path,) = save_seeds(tmp_path, "er", [0.5], {"protocol": "quick"})
    tables = write_report(tmp_path, figures=False).page.parent / "tables"
    (tables / "mine.tex").write_text("mine")
    shutil.rmtree(path)
    save_seeds(tmp_path, "er", [0.5])
    write_report(tmp_path, figures=False)
    assert not list(tables.glob("*quick*"))
    assert (tables / "digits_lt-paper-accuracy.tex").exists()
    assert (tables / "mine.tex").read_text() == "mine"


def test_runs_from_python_are_pooled_only_on_the_same_tasks(tmp_path):
    absent = ("protocol", "split", "imbalance_ratio", "out", "logger")
    for seed, train in enumerate([34, 34, 99]):
        config = {k: v for k, v in config_of("Mine", seed).items() if k not in absent}
        tasks = [changed(task, {"train": train}) for task in TEMPLATE["stream"]["tasks"]]
        save(tmp_path, config, 0.2 * (seed + 1), {"stream.tasks": tasks}, name=f"run{seed}")
    tables = [t for t in read_tables(tmp_path).tables if t.name.endswith("accuracy")]
    assert [column(t, "Class-IL")["Mine"] for t in tables] == ["30.00 ± 14.14 (2)", "60.00 (1)"]
    assert "Not comparable" in tables[0].caption
