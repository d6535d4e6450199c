from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from pictures import TINY, write_classes, write_picture, write_table
from toys import results

from rcl.config.arguments import rewrite
from rcl.config.loading import load_config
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
    arguments += ("epochs=1", "schedule=plateau")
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
    config = load_config("dataset=folder", f"dataset.path={tmp_path}", *leaving)
    assert config["buffer"]["size"] == 10


def test_the_table_decides_loss_buffer_and_slots(tmp_path):
    file = write_table(tmp_path / "t.csv", ("path", "tags"), ("a", "x|y"), ("b", "z"))
    config = load_config("dataset=table", f"dataset.path={file}", "buffer.per_class=5")
    assert (config["loss"]["name"], config["buffer"]["size"]) == ("bce", 15)
    assert config["backbone"]["pretrained"]
    frozen = load_config("dataset=table", f"dataset.path={file}", "backbone.frozen=true")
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
