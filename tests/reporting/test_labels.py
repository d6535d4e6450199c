"""A report says what ran, and what its runs warn of."""

import io
import shlex
import shutil

import pytest
from pictures import SIDE, write_classes
from reporting.test_records import (
    ROOT,
    changed,
    column,
    config_of,
    lines_of,
    plan,
    save,
    save_seeds,
    table_of,
)
from reporting.test_tables import CLASS_IL, bold
from rich.console import Console

from rcl.config.loading import load_config
from rcl.data.own.stream import folder
from rcl.loggers.terminal import Terminal
from rcl.loggers.wandb_run import columns
from rcl.record.folder import RunFolder
from rcl.record.identity import run_name
from rcl.reporting import read_tables, write_report

LEAK = "3 test images are copies of training images, such as <b>\x1b[2J.png."


def shown(show):
    screen = Console(file=io.StringIO(), _environ={})
    show(screen)
    return screen.file.getvalue()


def test_a_backbone_is_named_by_what_ran(tmp_path):
    save_seeds(tmp_path, "er", [0.5], {"backbone.name": "resnet18"})
    caption = read_tables(tmp_path).tables[0].caption
    assert "Trained with backbone=convnet (recorded as resnet18)" in caption


def test_exemplars_per_class_are_a_budget_of_their_own(tmp_path):
    for strategy, per_class, score in (("er", None, 0.6), ("er", 20, 0.4), ("pbr", 20, 0.5)):
        save_seeds(tmp_path, strategy, [score], {"buffer.size": 200, "buffer.per_class": per_class})
    table = read_tables(tmp_path).tables[0]
    labels = [["200", "ER"], ["20 per class", "ER"], ["20 per class", "PBR"]]
    assert [row[:2] for row in table.rows] == labels
    assert ("20 per class", "PBR", CLASS_IL) in bold(table)


def test_warnings_are_shown_by_a_skip_and_in_the_report(tmp_path):
    many = [f"Class c{n} says yes to nearly every image of the test split." for n in range(100)]
    run, _ = save_seeds(tmp_path, "er", [0.5, 0.6], parts={"warnings": [LEAK, *many]})
    save_seeds(tmp_path, "pbr", [0.5])  # from before results had warnings
    report = write_report(tmp_path, figures=False)
    for text in (shown(report.show), shown(lambda s: Terminal(s).skipped(RunFolder(run)))):
        assert [line for line in text.splitlines() if line.startswith("Warning")] == [
            "Warning: 3 test images are copies of training images, such as <b>\\x1b[2J.png.",
            f"Warning: {many[0]} (And 99 more of this kind.)",
        ]
    assert "<p>Warning: 3 test images are copies of training images, such as &lt;b&gt;" in (
        report.page.read_text()
    )
    first, *others = table_of(report, "warnings").rows
    assert (first, len(others)) == ([LEAK, "2", "ER", "0, 1"], 100)
    assert "warnings in 2 of 3 runs" in report.tables[0].notes[-1]


def test_control_characters_in_a_name_reach_neither_the_terminal_nor_latex(tmp_path):
    save_seeds(tmp_path, "\x1b]0;x\x07mine", [0.5])
    report = write_report(tmp_path, figures=False)
    for text in (shown(report.show), (tmp_path / "report/tables.tex").read_text()):
        assert ("x07mine" in text, "\x1b" in text) == (True, False)


def continued(folder, parent, seed, score):
    return save(folder, config_of("er", seed, {"continue_from": str(parent)}), score)


def continued_scores(folder):
    (section,) = (s for s in read_tables(folder).sections if "continued" in s.benchmark.settings)
    return sorted(column(section.results[0], CLASS_IL).values())


def test_seeds_that_each_continue_their_own_parent_are_pooled(tmp_path):
    out = tmp_path / "outputs"
    first, second = save_seeds(out, "er", [0.1, 0.1])
    (unlike,) = save_seeds(out, "er", {2: 0.1}, {"lr": 0.5})
    children = [continued(out, first, 0, 0.4), continued(out, f"outputs/{second.name}", 1, 0.6)]
    children.append(continued(out, unlike, 2, 0.9))
    assert continued_scores(out) == ["50.00 ± 14.14 (2)", "90.00 (1)"]
    configs = [RunFolder(child).read_result()["config"] for child in children]
    variants = [columns(*pair)["variant"] for pair in zip(configs, children, strict=True)]
    assert variants[0] == variants[1] != variants[2]

    for seed, child in enumerate(children[:2]):
        continued(out, child, seed, 0.2)
    moved = shutil.move(out, tmp_path / "moved")
    assert continued_scores(moved) == ["20.00 ± 0.00 (2)", "50.00 ± 14.14 (2)", "90.00 (1)"]


def test_one_seed_on_two_parents_is_no_pair_of_seeds(tmp_path):
    for parent, score in zip(save_seeds(tmp_path, "er", [0.1, 0.1]), (0.4, 0.6), strict=True):
        continued(tmp_path, parent, 0, score)
    assert continued_scores(tmp_path) == ["40.00 (1)", "60.00 (1)"]


def test_each_missing_seed_is_told_its_own_parent(tmp_path):
    parents = save_seeds(tmp_path, "er", [0.1, 0.1])
    jobs = [changed(config_of("er", n), {"continue_from": str(p)}) for n, p in enumerate(parents)]
    plan(tmp_path, jobs)
    gaps = lines_of(table_of(read_tables(tmp_path), "missing"))
    for seed, (gap, parent) in enumerate(zip(gaps, parents, strict=True)):
        assert {f"seed={seed}", f"continue_from={parent}"} <= set(shlex.split(gap["Command"]))


def test_a_users_metrics_get_a_table_of_plain_numbers(tmp_path):
    for seed, (error, count) in enumerate([(0.002, 1500), (0.004, 2500)]):
        metrics = {"ece": [0.9, error], "50%_sure": [None, count], "never": [None, None]}
        save(tmp_path, config_of("er", seed), 0.5, {"metrics": metrics})
    save_seeds(tmp_path, "pbr", [0.5])
    (line,) = lines_of(table_of(read_tables(tmp_path), "metrics"))
    scores = (line["ece"], line["50%_sure"], line["never"])
    assert scores == ("0.00300 ± 0.00141 (2)", "2000.0 ± 707.1 (2)", "-")


@pytest.mark.parametrize(
    "typed",
    [
        "strategy=er head=cosine head.temperature=0.2 augmentation=rand_augment schedule=step "
        "augmentation.magnitude=3 milestones=[2,4] first_task.lr=0.2 first_task.milestones=[1] "
        "warmup_epochs=1",
        "strategy=er backbone=perceptron schedule=exponential metrics=[top2] metrics.top2.k=3",
        "strategy=growing callbacks=[early_stopping,weight_norm] first_task.epochs=2",
    ],
)
def test_a_gaps_command_is_accepted_and_names_the_same_run(tmp_path, monkeypatch, typed):
    monkeypatch.syspath_prepend(tmp_path)  # restores the path that a catalog extends
    examples = ROOT / "docs/examples"
    config = load_config(*typed.split(), config_dir=examples)
    plan(tmp_path, [config])
    (gap,) = lines_of(read_tables(tmp_path).tables[0])
    words = [word for word in shlex.split(gap["Command"]) if "=" in word]
    needs_folder = "--config-dir" in gap["Command"]
    assert needs_folder == ("cosine" not in typed)
    again = load_config(*words, config_dir=examples if needs_folder else None)
    assert run_name(again) == run_name(config)


def test_a_part_is_labelled_as_it_is_typed(tmp_path):
    part = {"name": "rand_augment", "_target_": "x.Y", "magnitude": 9}
    save_seeds(tmp_path, "er", [0.5], {"augmentation": "flip"})
    save_seeds(tmp_path, "er", [0.5], {"augmentation": part, "metrics": {"a": {"_target_": "x.a"}}})
    labels = set(column(read_tables(tmp_path).tables[0], CLASS_IL))
    assert labels == {
        "ER (augmentation=flip, metrics=[])",
        "ER (augmentation=rand_augment, metrics=[a])",
    }


def test_times_with_and_without_the_task_hooks_are_not_compared(tmp_path):
    save_seeds(tmp_path, "er", [0.5])
    save_seeds(tmp_path, "pbr", [0.5], parts={"cost.reused_steps": 4})
    table = table_of(read_tables(tmp_path), "cost")
    assert column(table, "Setup") == {"PBR": "1", "ER": "2"}
    assert table.notes[-1].startswith("1 run reused another's first task")


def test_a_readers_warning_is_called_a_warning_once(tmp_path):
    write_classes(tmp_path / "images", {"a": 5, "b": 5})
    stream = folder(
        path=tmp_path / "images", image_size=SIDE, window=[1, 2], cache_root=tmp_path / "cache"
    )
    (run,) = save_seeds(tmp_path / "runs", "er", [0.5], parts={"warnings": list(stream.warnings)})
    report = write_report(tmp_path / "runs", figures=False)
    warning = "dataset.window has no effect, as no image is a deep grey one."
    for text in (shown(report.show), shown(lambda s: Terminal(s).skipped(RunFolder(run)))):
        assert f"Warning: {warning}" in text.splitlines()
    assert table_of(report, "warnings").rows == [[warning, "1", "ER", "0"]]


def test_a_command_names_the_file_that_holds_several_parts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    part = "{_target_: lightning.pytorch.callbacks.EarlyStopping, monitor: loss, patience: 2}"
    (tmp_path / "own/callbacks").mkdir(parents=True)
    (tmp_path / "own/callbacks/pair.yaml").write_text(f"one: {part}\ntwo: {part}\n")
    typed = ("callbacks=[pair]", "callbacks.pair.two.patience=5")
    config = load_config(*typed, config_dir=tmp_path / "own")
    plan(tmp_path, [config])
    (gap,) = lines_of(read_tables(tmp_path).tables[0])
    words = [word for word in shlex.split(gap["Command"]) if "=" in word]
    assert {*typed} <= {*words}
    assert run_name(load_config(*words, config_dir=tmp_path / "own")) == run_name(config)
