import unicodedata
from pathlib import Path

import numpy as np
import pytest
from pictures import SIDE, pixels_of, splits_by_file, task_classes, write_classes, write_table
from PIL import Image

from rcl.base.errors import UserError
from rcl.data.images import cache as image_cache
from rcl.data.own import listing
from rcl.data.own.stream import folder, table


def read(root, **settings):
    return folder(path=root, **{"image_size": SIDE} | settings)


def refusal(root, **settings):
    with pytest.raises(UserError) as caught:
        read(root, **settings)
    return str(caught.value)


def test_every_image_arrives_with_its_own_pixels_and_class(tmp_path):
    write_classes(tmp_path, {"007": 10, "NA": 20, "é b": 1})
    stream = read(tmp_path, val_share=0.1)
    assert stream.class_names == ("007", "NA", "é b")
    parts = {"train": stream.train, "val": stream.validation["default"]}
    parts["test"] = stream.scored["default"]
    counts = {split: part.labels.positive.sum(0).tolist() for split, part in parts.items()}
    assert counts == {"train": [7, 14, 1], "val": [1, 2, 0], "test": [2, 4, 0]}
    for split, part in parts.items():
        for image, label, number in zip(part.pixels, part.labels.values, part.ids, strict=True):
            origin = stream.provenance.origins[int(number)]
            name, file = origin.file.split("/")
            assert (stream.class_names[label.argmax()], origin.split) == (name, split)
            assert np.array_equal(image, pixels_of(name, int(Path(file).stem)))
    assert ["007", "1", "7", "1", "2"] in [line.split() for line in stream.messages]


def test_cifar_as_folders_and_as_a_table_is_one_stream(real_data, tmp_path):
    from rcl.data.cifar import cifar10_lt

    source = cifar10_lt(data_root=real_data, tasks=5, head_size=20, imbalance_ratio=0.2)
    rows = [("Split", "label", "filename")]
    for split, part in (("train", source.train), ("test", source.scored["default"][:60])):
        for number, (image, label) in enumerate(zip(part.pixels, part.labels.values, strict=True)):
            name = source.class_names[label.argmax()]
            (tmp_path / "a" / split / name).mkdir(parents=True, exist_ok=True)
            rows.insert(1, (split, name, f"{len(rows)}.png"))
            for file in (f"a/{split}/{name}/{number}.png", rows[1][2]):
                Image.fromarray(image.numpy()).save(tmp_path / file)
    settings = {"image_size": 32, "tasks": 5, "seed": 3}
    stream = read(tmp_path / "a", **settings)
    assert stream.hash == table(path=write_table(tmp_path / "t.csv", *rows), **settings).hash
    whole = read(tmp_path / "a", **settings, val_share=0)
    assert task_classes(whole) == task_classes(source)
    ours, theirs = ({i.numpy().tobytes() for i in s.train.pixels} for s in (whole, source))
    assert ours == theirs


def test_split_folders_match_classes_by_name_and_litter_is_passed_over(tmp_path):
    accent = unicodedata.normalize("NFD", "é")
    write_classes(tmp_path / "Training", {"cat": 10, "é": 10, "ant": 2})
    write_classes(tmp_path / "TEST", {f"{accent} ": 2, "cat/day 1": 1}, first=50)
    clean = read(tmp_path, val_share=0.1)
    assert clean.scored["default"].labels.positive.sum(0).tolist() == [0, 1, 2]
    assert len(clean.validation["default"]) == 2  # lent by the training images

    write_classes(tmp_path / "__MACOSX", {"cat": 1})
    for name in (".DS_Store", "Training/cat/._0.png", "Training/Thumbs.db", "TEST/cat/a.cr2"):
        (tmp_path / name).write_text("litter")
    (tmp_path / "Training/cat/0.png").rename(tmp_path / "Training/cat/zz.PNG")
    (tmp_path / "Training/cat/loop").symlink_to(tmp_path / "Training/cat")
    littered = read(tmp_path, val_share=0.1)
    assert littered.hash == clean.hash
    assert any("1 .cr2" in line for line in littered.messages)


def test_a_class_may_be_called_train(tmp_path):
    write_classes(tmp_path, {"train": 5, "bus": 5})
    assert read(tmp_path).class_names == ("bus", "train")


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ({"train/cat": 3, "train/dog": 3, "extra": 1}, "splits or classes"),
        ({"train/cat": 3, "train/dog": 3, "test/Cat": 1}, "'Cat' and 'cat' may be one class"),
        ({"cat": 3, "dog": 3, ".": 1}, "outside any class folder: 0.png"),
        ({"cat": 5}, "one class"),
        ({"cat": 1, "dog": 2}, "test split is empty"),
        ({}, "no class folder"),
    ],
)
def test_a_doubtful_layout_is_named(tmp_path, classes, cause):
    write_classes(tmp_path, classes)
    assert cause in refusal(tmp_path)


def test_all_faults_are_told_at_once(tmp_path):
    write_classes(tmp_path, {"train/cat": 3, "train/dog": 3, "test/fox": 1})
    (tmp_path / "train/owl").mkdir()
    (tmp_path / "train/cat/empty.jpg").touch()
    cut = tmp_path / "train/dog/1.png"
    cut.write_bytes(cut.read_bytes()[:80])
    message = refusal(tmp_path)
    for part in ("2 images", "empty.jpg", "dog/1.png", "no image: owl", "val split: fox"):
        assert part in message


def test_too_many_classes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_CLASSES", 2)
    write_classes(tmp_path, dict.fromkeys("abc", 1))
    assert "the limit is 2" in refusal(tmp_path)


@pytest.mark.parametrize("out", ["outputs", "runs/first", "."])
def test_what_rcl_writes_is_no_class(tmp_path, out):
    write_classes(tmp_path, {"cat": 5, "dog": 5})
    clean = read(tmp_path)
    (tmp_path / "outputs").mkdir()
    assert read(tmp_path).hash == clean.hash
    write_classes(tmp_path / out, {"report/figures": 2})
    (tmp_path / out / "folder-ncm-paper-seed0-0123456789").mkdir()
    (tmp_path / out / "sweeps").mkdir()
    (tmp_path / out / "sweeps/0123456789.json").touch()
    for _ in range(2):  # the second time, the cache is there too
        stream = read(tmp_path, cache_root=tmp_path / "decoded")
        assert stream.hash == clean.hash
    assert sum("rcl's own output" in line for line in stream.messages) == 1


def test_a_class_may_be_called_outputs_or_report(tmp_path):
    write_classes(tmp_path, {"outputs/day 1": 5, "report": 5, "sweeps": 5})
    assert read(tmp_path).class_names == ("outputs", "report", "sweeps")


def test_classes_are_left_out_by_name_or_by_count(tmp_path):
    write_classes(tmp_path / "all", {"a": 10, "b": 5, "c": 4, "A": 9, "empty": 0})
    (tmp_path / "all/empty").mkdir()
    (tmp_path / "all/A/broken.png").touch()
    write_classes(tmp_path / "two", {"a": 10, "b": 5})
    stream = read(tmp_path / "all", exclude_classes=["A"], min_images=5)
    assert stream.hash == read(tmp_path / "two").hash
    assert "Classes left out, with under 5 images: c, empty." in stream.messages
    assert "names x" in refusal(tmp_path / "two", exclude_classes=["x"])
    assert "leave no class" in refusal(tmp_path / "two", min_images=11)


def test_a_hundred_files_left_out_are_one_line_and_no_name_commands_the_terminal(tmp_path):
    odd = "\x1b]0;title\x07\x9b2J"
    write_classes(tmp_path, {"a": 5, odd: 5})
    for number in range(100):
        (tmp_path / odd / f".{number}.png").touch()
    remarks = read(tmp_path).messages
    (line,) = (line for line in remarks if "begin with a dot" in line)
    assert ("100 names" in line, "97 more" in line) == (True, True)
    (tmp_path / odd / "new\nline.png").touch()
    message = refusal(tmp_path)
    assert all(line.isprintable() for line in [*remarks, *message.split("\n")])
    assert (message.count("\n"), r"\x1b]0;title" in message) == (1, True)


def test_tasks_go_by_frequency_then_name_or_by_lists(tmp_path):
    write_classes(tmp_path, {"a": 3, "d": 11, "c": 10, "b": 10, "e": 1})
    stream = read(tmp_path, tasks=2)
    assert task_classes(stream) == [["d", "b", "c"], ["a", "e"]]
    for task in stream.tasks:
        assert {*stream.train.labels.values[task.members].argmax(1).tolist()} == {*task.classes}
    lists = [["e"], ["a", "b", "c", "d"]]
    assert task_classes(read(tmp_path, tasks=lists)) == lists
    assert "1 to 5" in refusal(tmp_path, tasks=6)
    assert "leaves out d" in refusal(tmp_path, tasks=[["a", "b"], ["c", "e"]])
    assert "names x" in refusal(tmp_path, tasks=[["x"]])
    assert "more than once" in refusal(tmp_path, tasks=[["a"], ["a"]])
    assert "[[cat,dog],[fox]]" in refusal(tmp_path, tasks=["a", "b"])


def test_a_ratio_thins_only_the_training_images(tmp_path):
    write_classes(tmp_path, {"a": 20, "b": 20, "c": 20})
    whole, thinned = (read(tmp_path, val_share=0, imbalance_ratio=r) for r in (None, 0.25))
    assert whole.train.labels.positive.sum(0).tolist() == [16, 16, 16]
    assert thinned.train.labels.positive.sum(0).tolist() == [16, 8, 4]
    assert thinned.scored["default"].ids.equal(whole.scored["default"].ids)


def test_tuning_keeps_the_splits_scores_no_test_image_and_reads_no_file_again(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("rcl.data.images.cache_files.CLOCK_TICK_NS", 0)
    write_classes(tmp_path, {"a": 10, "b": 10})
    final = read(tmp_path)
    assert splits_by_file(read(tmp_path, image_size=16, fit="pad")) == splits_by_file(final)
    monkeypatch.setattr(image_cache, "file_digest", None)
    tuning = read(tmp_path, split="val")
    as_final = {
        file: split.replace("val", "train") for file, split in splits_by_file(tuning).items()
    }
    assert as_final == splits_by_file(final)
    assert {tuning.provenance.origins[i].split for i in tuning.scored["default"].ids.tolist()} == {
        "val"
    }
    assert splits_by_file(read(tmp_path, seed=1)) != splits_by_file(final)


@pytest.mark.parametrize("other", ["leaf rot.", "leafrot", "\uff4ceaf_rot", "leaf\u200b_rot"])
def test_classes_that_are_spelled_nearly_alike_are_refused(tmp_path, other):
    write_classes(tmp_path, dict.fromkeys(["leaf_rot", "1.5", "15", "1_11", "11_1"], 3))
    assert len(read(tmp_path).class_names) == 5
    write_classes(tmp_path, {other: 3})
    with pytest.raises(UserError, match="may be one class or several"):
        read(tmp_path)
