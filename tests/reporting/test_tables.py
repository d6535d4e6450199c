import json
import math
import shlex
from pathlib import Path

import pytest
from reporting.test_records import (
    changed,
    column,
    config_of,
    lines_of,
    plan,
    save,
    save_multi_label,
    save_seeds,
    table_of,
)
from toys import slow_but

from rcl.config.catalog import Catalog
from rcl.config.plan import plan_job
from rcl.record.folder import RunFolder
from rcl.record.identity import run_name
from rcl.record.provenance import code_change_note
from rcl.reporting import read_tables
from rcl.reporting.pooling import pool
from rcl.reporting.published.printed import printed_cells, row_obstacle
from rcl.reporting.recipes import catalog
from rcl.reporting.runs import Run

CLASS_IL = "Ratio 0.05 Class-IL"
T_975_AT_2_DEGREES = 4.302653  # from a printed table of Student's t


def shipped(*overrides):
    return plan_job(catalog(), overrides).config


def bold(table):
    return {
        (line[0].text, line[1].text, title)
        for line in table.body
        for title, entry in zip(table.header, line, strict=True)
        if entry.best
    }


def test_a_cell_has_mean_deviation_and_seeds_in_the_papers_layout(tmp_path):
    for ratio, scores in ((0.1, [0.6, 0.8]), (0.01, [0.4, 0.5, 0.6])):
        save_seeds(tmp_path, "er", scores, {"imbalance_ratio.value": ratio})
    report = read_tables(tmp_path)
    assert lines_of(report.tables[0]) == [
        {
            **{"Buffer": "30", "Method": "ER"},
            **{
                "Ratio 0.01 Class-IL": "50.00 ± 10.00 (3)",
                "Ratio 0.1 Class-IL": "70.00 ± 14.14 (2)",
            },
            **{"Ratio 0.01 Task-IL": "72.80 ± 0.00 (3)", "Ratio 0.1 Task-IL": "72.80 ± 0.00 (2)"},
        }
    ]
    assert column(table_of(report, "bwt"), "Ratio 0.1 BWT") == {"ER": "-8.50 ± 0.00 (2)"}


def test_the_best_at_each_buffer_size_is_bold_and_joint_never(tmp_path):
    save_seeds(tmp_path, "joint", [0.99])
    save_seeds(tmp_path, "finetune", [0.3])
    for strategy, size, score in (
        ("er", 5, 0.1),
        ("pbr", 5, 0.2),
        ("er", 50, 0.6),
        ("pbr", 50, 0.5),
    ):
        save_seeds(tmp_path, strategy, [score], {"buffer.size": size})
    best = {place[:2] for place in bold(read_tables(tmp_path).tables[0]) if place[2] == CLASS_IL}
    assert best == {("none", "Fine-tuning"), ("50", "ER")}


def test_the_lead_is_paired_over_shared_seeds(tmp_path):
    save_seeds(tmp_path, "pbr", {0: 0.54, 1: 0.75, 2: 0.96, 7: 0.9})
    save_seeds(tmp_path, "er", {0: 0.50, 1: 0.70, 2: 0.90, 8: 0.1})
    report = read_tables(tmp_path)
    leads = table_of(report, "leads")
    line, entries = lines_of(leads)[0], dict(zip(leads.header, leads.body[0], strict=True))
    assert (line["Best"], line["Next best"], line["Shared seeds"]) == ("PBR", "ER", "3")
    # The differences are 4, 5 and 6 points: mean 5, deviation 1.
    margin, t = T_975_AT_2_DEGREES / math.sqrt(3), 5 * math.sqrt(3)
    assert entries["95% interval"].values == pytest.approx((5 - margin, 5 + margin))
    assert entries["p"].values[0] == pytest.approx(1 - t / math.sqrt(2 + t**2))
    assert line["Verdict"] == "more than noise"
    assert column(report.tables[0], CLASS_IL)["PBR"].endswith("(4)*")


@pytest.mark.parametrize(
    ("scores", "parts", "verdict"),
    [
        ([0.7, 0.55, 0.9], {}, "within noise"),
        ([0.9], {}, "needs two shared seeds"),
        ([0.6, 0.7, 0.8], {}, "the same at every seed"),
        ([0.7, 0.81, 0.9], {"stream.hash": "other data"}, "needs two shared seeds"),
        ({0: 0.45, 1: 0.551, 5: 1.0}, {}, "behind on these seeds"),
    ],
)
def test_a_lead_is_not_called_clear_without_evidence(tmp_path, scores, parts, verdict):
    save_seeds(tmp_path, "er", [0.5, 0.6, 0.7])
    save_seeds(tmp_path, "pbr", scores, parts=parts)
    report = read_tables(tmp_path)
    assert lines_of(table_of(report, "leads"))[0]["Verdict"] == verdict
    assert "*" not in column(report.tables[0], CLASS_IL)["PBR"]


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("epochs", 7, "epochs=7"),
        ("backbone.width", 32, "backbone.width=32"),
        ("buffer.rank", "random", "buffer.rank=random"),
        ("keep_optimizer", True, "keep_optimizer=true"),
        ("split", "val", "split=val"),
        ("protocol", "quick", "quick protocol"),
        ("dataset.order", "shuffled", "dataset.order=shuffled"),
        ("dataset.tasks", [5, 5], "dataset.tasks=[5,5]"),
    ],
)
def test_runs_that_differ_are_never_pooled(tmp_path, key, value, told):
    save_seeds(tmp_path, "er", {0: 0.2})
    save_seeds(tmp_path, "er", {1: 0.4}, {key: value})
    tables = [table for table in read_tables(tmp_path).tables if table.name.endswith("accuracy")]
    cells = {
        line[CLASS_IL]: line["Method"] + table.caption * (len(tables) > 1)
        for table in tables
        for line in lines_of(table)
    }
    assert cells.keys() == {"20.00 (1)", "40.00 (1)"}
    assert told in cells["40.00 (1)"]
    assert told not in cells["20.00 (1)"]


def test_placement_and_null_keys_do_not_split_a_cell(tmp_path):
    save_seeds(tmp_path, "er", {0: 0.2})
    save_seeds(tmp_path, "er", {1: 0.4}, {"threads": 8, "out": "x", "later": None, "epochs": 2.0})
    assert column(read_tables(tmp_path).tables[0], CLASS_IL) == {"ER": "30.00 ± 14.14 (2)"}


def test_the_caption_says_how_methods_were_trained_differently(tmp_path):
    for strategy, epochs in (("er", 2), ("der", 2), ("pbr", 50)):
        save_seeds(tmp_path, strategy, [0.5], {"epochs": epochs})
    assert "epochs is 50 for PBR; 2 elsewhere." in read_tables(tmp_path).tables[0].caption


def test_the_caption_gives_no_rate_for_a_method_without_steps(tmp_path):
    save_seeds(tmp_path, "er", [0.5])
    save_seeds(tmp_path, "ncm", [0.5], {"lr": 1.0}, {"cost.steps": 0})
    caption = read_tables(tmp_path).tables[0].caption
    assert "lr=0.03" in caption
    assert "NCM" not in caption


@pytest.mark.parametrize(
    ("parts", "mark", "note"),
    [
        ({"environment.code_hash": "other"}, "†", "different code"),
        ({"notes": [code_change_note("the checkpoint")]}, "†", "different code"),
        ({"environment.precision": "bf16"}, "‡", "different precisions"),
    ],
)
def test_a_mixed_cell_is_marked(tmp_path, parts, mark, note):
    save_seeds(tmp_path, "er", {0: 0.5})
    save_seeds(tmp_path, "er", {1: 0.5}, parts=parts)
    table = read_tables(tmp_path).tables[0]
    assert column(table, CLASS_IL) == {"ER": f"50.00 ± 0.00 (2){mark}"}
    assert note in table.notes[0]


def test_times_are_compared_only_within_a_setup(tmp_path):
    runs = {
        "er": {"cost.train_seconds": 10},
        "pbr": {"cost.train_seconds": 25},
        "gem": {"cost.train_seconds": 1, "environment.graph": True},
        "der": {"cost.train_seconds": 2, "environment.jobs_on_device": 4},
        "hal": {"cost.train_seconds": 3, "environment.device_name": "H100"},
    }
    for strategy, parts in runs.items():
        save_seeds(tmp_path, strategy, [0.5], parts=parts)
    ratios = column(table_of(read_tables(tmp_path), "cost"), "Training Over fastest")
    assert ratios == {"ER": "1.00", "PBR": "2.50", "GEM": "-", "DER": "-", "HAL": "-"}


def test_each_gap_has_the_command_that_trains_exactly_its_runs(tmp_path):
    base = shipped("strategy=er", "lr=0.5", "buffer.once=true", "dataset.tasks=[4,6]")
    done, failed, damaged, *missing = (changed(base, {"seed": seed}) for seed in range(5))
    elsewhere = changed(done, {"imbalance_ratio.value": 0.5, "epochs": 3})
    plan(tmp_path, [done, failed, damaged, *missing])
    save(tmp_path, done, 0.5)
    save(tmp_path, elsewhere, 0.5)
    (save(tmp_path, damaged, 0.5) / "result.json").write_text("{")
    (tmp_path / run_name(failed)).mkdir()
    failure = {"format": 1, "error": "DivergedError", "message": "The loss is NaN.\nLower lr."}
    (tmp_path / run_name(failed) / "failure.json").write_text(json.dumps(failure))

    report = read_tables(tmp_path)
    assert column(report.tables[0], CLASS_IL) == {
        "ER (epochs=3)": "missing",
        "ER (epochs=20)": "50.00 (1)§",
    }
    gaps = {(g["Ratio"], g["Seeds"], g["State"]): g for g in lines_of(table_of(report, "missing"))}
    assert gaps["0.05", "1", "failed"]["Error"] == "DivergedError: The loss is NaN."
    assert "rerun=true" in gaps["0.05", "2", "damaged"]["Command"]
    wanted = {
        ("0.05", "1", "failed"): failed,
        ("0.05", "3, 4", "missing"): missing[0],
        ("0.05", "0", "missing"): changed(done, {"epochs": 3}),
    }
    for place, config in wanted.items():
        words = [w.removesuffix(",4") for w in shlex.split(gaps[place]["Command"]) if "=" in w]
        assert run_name(shipped(*words)) == run_name(config)
        assert f"out={tmp_path}" in words


def test_a_sweep_with_nothing_finished_lists_its_jobs(tmp_path):
    plan(tmp_path, [config_of("mine", seed) for seed in (0, 1)])
    (gap,) = lines_of(read_tables(tmp_path).tables[0])
    assert (gap["Seeds"], gap["State"]) == ("0, 1", "missing")
    assert "--config-dir" in gap["Command"]


def test_the_f1_table_has_the_floor_and_each_seeds_gap_to_joint(tmp_path):
    own = {"imbalance_ratio.value": None}
    for seed, joint, masked, negative in ((0, 0.8, 0.6, 0.2), (1, 0.4, 0.2, 0.1)):
        save_multi_label(tmp_path, config_of("joint", seed, own | {"epochs": 64}), joint)
        save_multi_label(tmp_path, config_of("joint", seed, own | {"backbone.width": 99}), 1.0)
        for hidden, f1, forgetting in (("masked", masked, 0.1), ("negative", negative, 0.7)):
            config = config_of("er", seed, own | {"strategy.hidden": hidden})
            save_multi_label(tmp_path, config, f1, {"summary.forgetting": forgetting})
    save_multi_label(tmp_path, config_of("rclp", 5, own), 0.3)
    table = read_tables(tmp_path).tables[0]
    assert column(table, "F1")["Always yes"].startswith("0.195")
    gaps = column(table, "Relative gap (%)")
    assert gaps["ER (strategy.hidden=masked)"] == "37.5 ± 17.7 (2)"
    assert gaps["ER (strategy.hidden=negative)"] == "75.0 ± 0.0 (2)"
    assert gaps["RCLP"] == "-"
    assert {place[1] for place in bold(table)} == {"ER (strategy.hidden=masked)"}


def test_domains_inferred_labels_and_findings_get_tables(tmp_path):
    score = {"value": 0.5, "low": 0.25, "high": 0.75}
    finding = {"domain": "NIH", "class": "Mass", "images": 40, "positives": 4}
    finding |= {"sensitivity": score, "specificity": dict.fromkeys(score), "auroc": None}
    for seed, precision in enumerate((0.6, 0.8)):
        inferred = {"cells": 10, "precision": precision, "recall": None}
        parts = {
            "per_domain": {"A": {"f1": 0.1, "always_yes_f1": 0.3}, "B": {"f1": precision}},
            "inferred_labels": [{"stream": None, "memory": None}, {"stream": inferred}],
            "findings": [finding],
        }
        save_multi_label(tmp_path, config_of("rclp", seed), 0.5, parts)
    report = read_tables(tmp_path)
    domains = {line["Domain"]: line["F1"] for line in lines_of(table_of(report, "domains"))}
    assert domains == {"A": "0.100 ± 0.000 (2)", "B": "0.700 ± 0.141 (2)"}
    (line,) = lines_of(table_of(report, "inferred-labels"))
    assert (line["Task"], line["New images Precision"]) == ("2", "0.700 ± 0.141 (2)")
    assert table_of(report, "findings").rows[1][-3:] == ["0.500 (0.250 to 0.750)", "-", "-"]


def test_paper_runs_stand_beside_the_printed_cells(tmp_path):
    paper = shipped("dataset=cifar10_lt", "strategy=er", "precision=bf16")
    save(tmp_path, paper, 0.4)
    save(tmp_path, changed(paper, {"imbalance_ratio.value": 0.1}), 0.5)
    save(tmp_path, changed(paper, {"imbalance_ratio.value": 0.3}), 0.5)
    save(tmp_path, changed(paper, {"epochs": 1}), 0.1)
    table = table_of(read_tables(tmp_path), "published")
    severe, mild = lines_of(table)
    assert severe["Class-IL Published"] == "39.14 ± 1.68"
    assert severe["Class-IL Difference"] == "+0.86"
    assert (severe["BWT Published"], mild["BWT Published"]) == ("-52.28", "-67.56?")
    assert "above 100%" in table.notes[0]
    assert table.notes[1] == "Not comparable, having epochs=1: ER (epochs=1)."


@pytest.mark.parametrize(
    ("key", "value"),
    [("epochs", 1), ("protocol", "quick"), ("split", "val"), ("dataset.order", "shuffled")],
)
def test_any_other_protocol_is_not_comparable(tmp_path, key, value):
    save(tmp_path, changed(shipped("dataset=cifar10_lt", "strategy=er"), {key: value}), 0.4)
    tables = read_tables(tmp_path).tables
    assert f"Not comparable with published figures: {key}={value}." in tables[0].caption
    assert not any(table.name.endswith("published") for table in tables)


def test_the_xray_papers_replay_counts_hidden_labels_as_negative(tmp_path):
    negative = shipped("dataset=chest_xray", "strategy=er", "strategy.hidden=negative")
    save_multi_label(tmp_path, negative, 0.2)
    for change in (
        {"strategy.hidden": "masked"},
        {"dataset.partial": True},
        {"keep_optimizer": None},
        {"buffer.size": 0.1},
    ):
        save_multi_label(tmp_path, changed(negative, change), 0.9)
    (line,) = lines_of(table_of(read_tables(tmp_path), "published"))
    assert [line[f"F1 {part}"] for part in ("Ours", "Published", "Difference")] == [
        *("0.200 (1)", "0.15", "+0.050")
    ]
    assert line["Forgetting (%) Difference"] == "-34.0"


@pytest.mark.parametrize(
    "dataset",
    slow_but(
        ["cifar10_lt", "cifar100_lt", "tinyimagenet_lt", "chest_xray"], "cifar10_lt", "chest_xray"
    ),
)
def test_the_shipped_configs_are_the_papers_recipes(dataset):
    cells = {(cell.strategy, cell.buffer): cell for cell in printed_cells(dataset)}
    for cell in cells.values():
        size = [f"buffer.size={cell.buffer}"] * (cell.buffer not in ("", "0"))
        own = [cell.override] * bool(cell.override)
        config = shipped(f"dataset={dataset}", f"strategy={cell.strategy}", *size, *own)
        (benchmark,) = pool([Run(RunFolder(Path()), config, "missing")])
        assert row_obstacle(benchmark.rows[0], cell) is None


def test_a_run_is_judged_without_todays_config_files(monkeypatch):
    config = shipped("dataset=cifar10_lt", "strategy=er")
    monkeypatch.setattr(Catalog, "compose", None)
    cell = next(c for c in printed_cells("cifar10_lt") if (c.strategy, c.buffer) == ("er", "200"))
    runs = [Run(RunFolder(Path()), config | {"epochs": epochs}, "missing") for epochs in (5, 50)]
    assert [row_obstacle(row, cell) for row in pool(runs)[0].rows] == ["epochs=5", None]
