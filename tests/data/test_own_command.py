from collections import Counter
from pathlib import Path

import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from pictures import TINY, splits_by_file, write_classes, write_picture, write_table
from toys import results

from rcl.base.errors import UserError
from rcl.config.arguments import rewrite
from rcl.config.build import build_experiment, settings_of
from rcl.config.loading import load_config
from rcl.data.augment import augmented, mirrors
from rcl.launch.job import skip_if_finished

names = st.text("aé07_. '()=\\-", min_size=1).map(str.strip).filter(lambda n: n[:1] not in "'")


@given(st.lists(st.lists(names, min_size=1, max_size=3), min_size=1, max_size=2))
def test_class_names_in_lists_are_taken_as_typed(tasks):
    typed = "dataset.tasks=[" + ", ".join(f"[{','.join(task)}]" for task in tasks) + "]"
    assert rewrite(rewrite(typed)) == rewrite(typed)
    assert OverridesParser.create().parse_override(rewrite(typed)).value() == tasks


def test_a_skip_notices_added_changed_and_removed_files(command):
    write_classes("Fotos é (2)", {"007": 6, "NA": 5})
    arguments = ("dataset=folder", "dataset.path=Fotos é (2)/", "dataset.tasks=[[NA],[007]]", *TINY)
    arguments += ("strategy=rclp", "epochs=1", "schedule=plateau")
    assert command(*arguments).status == 0
    (result,) = results()
    config = result["config"]
    assert config["dataset"]["path"] == str(Path.cwd() / "Fotos é (2)")
    assert config["imbalance_ratio"]["value"] is None
    assert [task["classes"] for task in result["stream"]["tasks"]] == [["NA"], ["007"]]

    def check_noticed(change):
        assert skip_if_finished(config)
        undo = change()
        assert not skip_if_finished(config)
        undo()
        assert "Skipped" in command(*arguments).out

    old, new = Path("Fotos é (2)/NA/0.png"), Path("Fotos é (2)/NA/new.png")
    check_noticed(lambda: write_picture(new, "NA", 50) or new.unlink)
    check_noticed(lambda: old.rename("away") and (lambda: Path("away").rename(old)))
    check_noticed(lambda: write_picture(old, "NA", 51) or (lambda: write_picture(old, "NA", 0)))
    write_picture(new, "NA", 50)
    changed = command(*arguments)
    assert (changed.status, "data has changed" in changed.err) == (2, True)


def test_a_class_that_recurs_in_another_domain_is_scored_in_each(command):
    rows = write_classes(".", {"a": 20, "b": 20})
    # The second domain swaps the names, so no model can be right in both.
    rows = [(f, n, "A") if i % 2 else (f, "ab"[n == "a"], "B") for i, (f, n) in enumerate(rows)]
    write_table("t.csv", ("path", "label", "domain"), *rows)
    settings = ("strategy=finetune", "lr=0.01", "epochs=10", "batch_size=4")
    assert command("dataset=table", "dataset.path=t.csv", *TINY, *settings).status == 0
    assert results()[0]["matrices"]["class_il"] == [[1], [0, 1]]


def test_classes_that_are_left_out_get_no_exemplars(tmp_path):
    write_classes(tmp_path, {"007": 6, "b": 6, "c": 6, "d": 2})
    leaving = ("dataset.exclude_classes=[007]", "dataset.min_images=3", "buffer.per_class=5")
    config = load_config("dataset=folder", f"dataset.path={tmp_path}", "strategy=er", *leaving)
    assert config["buffer"]["size"] == 10


def test_the_table_decides_loss_buffer_and_slots(tmp_path):
    file = write_table(tmp_path / "t.csv", ("path", "tags"), ("a", "x|y"), ("b", "z"))
    config = load_config(
        "dataset=table", f"dataset.path={file}", "strategy=rclp", "buffer.per_class=5"
    )
    assert (config["loss"]["name"], config["buffer"]["size"]) == ("bce", 15)
    assert config["backbone"]["pretrained"]
    frozen = load_config(
        "dataset=table", f"dataset.path={file}", "strategy=rclp", "backbone.frozen=true"
    )
    assert frozen["lr"] > config["lr"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "dataset.path=FILE"),
        (("dataset.path=.",), "dataset=folder"),
        (("dataset.path=t.csv", "strategy=pbr"), "which is multi-label"),
        (("dataset.path=t.csv", "dataset.fit=zoom"), "crop"),
    ],
)
def test_a_mistake_is_told_before_training(command, arguments, cause):
    write_table("t.csv", ("path", "tags"), ("a", "x|y"))
    outcome = command("dataset=table", *arguments)
    assert (outcome.status, cause in outcome.err) == (2, True)


def test_own_images_get_bda_unless_a_method_is_chosen(tmp_path):
    write_classes(tmp_path, {"a": 2, "b": 2})
    for dataset in ("folder", "voc", "coco"):
        own = (f"dataset={dataset}", f"dataset.path={tmp_path}")
        config = load_config(*own)
        assert (config["strategy"]["name"], config["dataset"]["fit"]) == ("bda", "halfway")
        assert config["dataset"]["group_copies"]
    with pytest.raises(UserError, match=r"takes no steps.*\n.*strategy=blp_pretrained"):
        load_config(*own, "epochs=3")
    published = load_config("dataset=voc")
    assert (published["strategy"]["name"], published["dataset"]["fit"]) == ("rclp", "stretch")
    assert not published["dataset"]["group_copies"]


@pytest.mark.parametrize(
    ("dataset", "strategy"),
    [
        *(("folder", name) for name in ("rclp", "blp_pretrained", "blp_many", "l2p")),
        ("voc", "rclp"),
    ],
)
def test_no_default_mirrors_own_images(tmp_path, dataset, strategy):
    write_classes(tmp_path, {"a": 2, "b": 2})
    config = load_config(f"dataset={dataset}", f"dataset.path={tmp_path}", f"strategy={strategy}")
    augmentation = settings_of(config).augmentation
    ramp = (3 * torch.arange(32, dtype=torch.uint8))[None, None, :, None].repeat(200, 32, 1, 3)
    views = augmented(ramp, augmentation, 0).float()
    is_mirrored = views[:, 12:20, 10:15].mean((1, 2, 3)) > views[:, 12:20, 17:22].mean((1, 2, 3))
    assert is_mirrored.float().mean() < 0.1  # solarising may turn a ramp around
    assert not mirrors(augmentation)
    assert mirrors(
        settings_of(load_config("dataset=cifar10_lt", f"strategy={strategy}")).augmentation
    )


@pytest.mark.parametrize(
    ("typed", "has_validation"),
    [
        ("strategy=bda", False),
        ("strategy=er", False),
        ("strategy=er schedule=plateau", True),
        ("strategy=bda split=val", True),
        ("strategy=bda dataset.val_share=0.1", True),
        ("strategy=bda dataset.label_type=multi_label", False),
        ("strategy=er dataset.label_type=multi_label", True),
        ("strategy=er dataset.label_type=multi_label threshold=0.5", False),
    ],
)
def test_images_are_held_out_only_for_a_validation_that_is_used(tmp_path, typed, has_validation):
    rows = write_classes(tmp_path, {"a": 10, "b": 10})
    file = write_table(tmp_path / "t.csv", ("path", "label"), *rows)
    config = load_config("dataset=table", f"dataset.path={file}", *TINY, *typed.split())
    splits = Counter(splits_by_file(build_experiment(config).stream).values())
    assert splits == (
        {"train": 14, "val": 2, "test": 4} if has_validation else {"train": 16, "test": 4}
    )
