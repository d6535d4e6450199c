import json

import pytest
import yaml
from reporting.test_records import changed, column, lines_of, save, save_seeds, table_of
from reporting.test_tables import shipped

from rcl.base.errors import UserError
from rcl.config.catalog import Catalog
from rcl.config.plan import plan_job
from rcl.record.identity import run_name
from rcl.reporting import read_tables, write_report

VAL = {"split": "val"}


@pytest.fixture
def next_sweep(tmp_path, monkeypatch):
    """The config of a run that is given the report as its --config-dir."""
    monkeypatch.syspath_prepend(tmp_path)  # restores the path that a catalog extends
    catalog = None

    def compose(*overrides):
        nonlocal catalog
        catalog = catalog or Catalog.open(write_report(tmp_path, figures=False).page.parent)
        return plan_job(catalog, overrides).config

    return compose


def test_the_best_mean_wins_among_settings_that_ran_every_seed(tmp_path):
    for lr, scores in ((0.01, [0.5, 0.7]), (0.1, [0.7, 0.6]), (1.0, [0.99])):
        save_seeds(tmp_path, "mine", scores, VAL | {"lr": lr})
    save_seeds(tmp_path, "mine", [1.0, 1.0], {"lr": 0.01})
    (line,) = lines_of(table_of(read_tables(tmp_path), "best-settings"))
    assert (line["Best settings"], line["Score"], line["Lead"]) == ("lr=0.1", "65.00", "+5.00")
    assert (line["Compared"], line["Tried"], line["Verdict"]) == ("2", "3", "within noise")


def test_test_scores_choose_nothing(tmp_path):
    for lr in (0.01, 0.1):
        save_seeds(tmp_path, "er", [lr], {"lr": lr})
    report = write_report(tmp_path, figures=False)
    assert not (tmp_path / "report" / "tuned").exists()
    assert "would leak the test set" in report.tables[0].notes[-1]


def test_the_next_sweep_gets_each_buffer_sizes_winner(tmp_path, next_sweep):
    typed = ("dataset=cifar10_lt", "strategy=derpp", "protocol=quick")
    winners = {}
    for size, best_lr in ((200, 0.2), (500, 0.01)):
        base = shipped(*typed, "split=val", "momentum=0.5", f"buffer.size={size}")
        for lr in (0.01, 0.2):
            save(tmp_path, changed(base, {"lr": lr}), 0.6 if lr == best_lr else 0.3)
        winners[size] = changed(base, {"lr": best_lr, "split": "test"})
    for size, winner in winners.items():  # its alpha comes from the shipped file, by buffer size
        assert run_name(next_sweep(*typed, f"buffer.size={size}")) == run_name(winner)


def test_an_ablation_gets_its_methods_winners_but_for_what_it_removes(tmp_path):
    base = shipped("strategy=pbr", "split=val")
    for alpha, lr, score in ((1.0, 0.03, 0.4), (3, 0.2, 0.6)):
        save(tmp_path, changed(base, {"strategy.alpha": alpha, "lr": lr}), score)
    for lr in (0.01, 0.03):
        save(tmp_path, changed(shipped("strategy=pbr_linear", "split=val"), {"lr": lr}), lr)
    files = write_report(tmp_path, figures=False).page.parent.glob("tuned/*/digits_lt.yaml")
    tuned = {file.parent.name: yaml.safe_load(file.read_text()) for file in files}
    assert tuned["pbr"] == tuned["pbr_random"] == {"lr": 0.2, "strategy": {"alpha": 3}}
    assert type(tuned["pbr"]["strategy"]["alpha"]) is float  # as its default is
    assert tuned["pbr_no_boundary"] == {"lr": 0.2}
    assert tuned["pbr_linear"] == {"lr": 0.03, "strategy": {"alpha": 1}}


def test_the_next_sweep_keeps_what_an_ablation_removes(tmp_path, next_sweep):
    base = shipped("strategy=pbr", "split=val")
    for size, best in ((0.1, 3.0), (0.4, 1.0)):
        for alpha in (1.0, 3.0):
            settings = {"buffer.size": size, "strategy.alpha": alpha, "lr": alpha / 10}
            save(tmp_path, changed(base, settings), 0.6 if alpha == best else 0.4)
    ablation = next_sweep("strategy=pbr_no_boundary", "buffer.size=0.35")
    assert (ablation["lr"], ablation["strategy"]["alpha"]) == (0.1, 0)


def test_a_winning_group_option_is_named_for_the_command_line(tmp_path):
    save(tmp_path, shipped("strategy=er", "split=val"), 0.4)
    save(tmp_path, shipped("strategy=er", "split=val", "buffer=herding"), 0.6)
    table = table_of(read_tables(tmp_path), "best-settings")
    assert column(table, "Also type") == {"ER": "buffer=herding"}


def search(folder, catalog, typed, axis):
    """A sweep's records and job list. The axis's last value wins."""
    key, values = axis.split("=")
    jobs = [plan_job(catalog, [*typed, f"{key}={value}"]) for value in values.split(",")]
    listed = []
    for place, job in enumerate(jobs):
        name = save(folder, job.config, (place + 1) / 10).name
        listed.append({"folder": name, "overrides": job.overrides, "config": job.config})
    (folder / "sweeps").mkdir()
    listing = {"format": 1, "arguments": [*typed, axis], "jobs": listed}
    (folder / "sweeps" / "0123456789.json").write_text(json.dumps(listing))
    (file,) = write_report(folder, figures=False).page.parent.glob("tuned/*/digits_lt.yaml")
    return file.read_text()


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A config folder with a method of the user's."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine/strategy").mkdir(parents=True)
    (tmp_path / "mine/strategy/own.yaml").write_text(
        "_target_: rcl.strategies.derpp.DarkReplayPlus\nalpha: 0.5\nbeta: 0.5\n"
        "supports: {single_label: [reservoir]}"
    )
    return tmp_path / "mine"


@pytest.mark.parametrize("strategy", ["own", "derpp"])
def test_a_tuned_file_holds_only_what_was_searched_or_typed(tmp_path, mine, strategy):
    typed = [f"strategy={strategy}", "split=val", "protocol=quick", "strategy.alpha=0.7"]
    text = search(tmp_path / "search", Catalog.open(mine), typed, "batch_size=8,64")
    assert yaml.safe_load(text) == {"batch_size": 64, "strategy": {"alpha": 0.7}}
    assert "type that too" not in text


def test_what_names_a_backbone_is_left_to_the_command_line(tmp_path, mine):
    typed = ["strategy=own", "split=val", "backbone=timm", "backbone.frozen=true", "epochs=2"]
    text = search(
        tmp_path / "search", Catalog.open(mine), typed, "backbone.model=resnet26,resnet34"
    )
    assert yaml.safe_load(text) == {"epochs": 2}
    assert "won with backbone=timm backbone.model=resnet34 backbone.frozen=true, so" in text


def test_a_part_and_its_settings_are_typed_and_the_first_tasks_go_in_the_file(tmp_path):
    typed = ["strategy=er", "split=val", "augmentation=rand_augment", "first_task.epochs=3"]
    typed += ["schedule=step", "milestones=[1,2]"]
    text = search(tmp_path, Catalog.open(), typed, "augmentation.magnitude=9,5")
    expected = {"first_task": {"epochs": 3}, "schedule": "step", "milestones": [1, 2]}
    assert yaml.safe_load(text) == expected
    assert "won with augmentation=rand_augment augmentation.magnitude=5, so" in text


def test_the_command_line_wins_over_a_file_that_an_earlier_report_wrote(mine):
    (mine / "tuned/own").mkdir(parents=True)
    (mine / "tuned/own/digits_lt.yaml").write_text(
        "# @package _global_\nlr: 0.5\nprotocol: paper\n"
        "backbone: {architecture: convnet, width: 16}"
    )
    catalog = Catalog.open(mine)
    for option in ("backbone=resnet18", "backbone=densenet121"):
        job = plan_job(catalog, ["strategy=own", option])
        assert (job.config["backbone"], job.config["lr"]) == (shipped(option)["backbone"], 0.5)
        on_a_node = catalog.compose(job.overrides).backbone
        assert on_a_node.architecture == job.config["backbone"]["architecture"]
    with pytest.raises(UserError, match=r"tuned/own/digits_lt\.yaml sets protocol"):
        plan_job(catalog, ["strategy=own", "protocol=quick"])

    (mine / "tuned/own/digits_lt.yaml").write_text("# @package _global_\nbackbone: {model: vgg11}")
    for option, model in (("timm", "vgg11"), ("densenet121", "densenet121.tv_in1k")):
        config = plan_job(Catalog.open(mine), ["strategy=own", f"backbone={option}"]).config
        assert config["backbone"]["model"] == model
