import hashlib
import os
import shutil
from dataclasses import replace

import pytest
from PIL import Image
from toys import results

from rcl.base.errors import UserError
from rcl.data import tiny_imagenet
from rcl.data.long_tail import long_tailed_stream
from rcl.data.tiny_imagenet import read_tiny_imagenet, tinyimagenet_lt


def write_tree(root, classes=200, train=500, val=50):
    """The publisher's layout. A class's images are one flat colour, and odd classes are grey."""
    folder, annotations = root / "tiny-imagenet-200", []
    (folder / "val/images").mkdir(parents=True)
    wnids = [f"n{number:08}" for number in range(classes)]
    for number, wnid in enumerate(wnids):
        images = folder / "train" / wnid / "images"
        images.mkdir(parents=True)
        first = images / f"{wnid}_0.JPEG"
        Image.new("L", (64, 64), number).convert("L" if number % 2 else "RGB").save(first)
        for index in range(1, train):
            os.link(first, f"{images}/{wnid}_{index}.JPEG")
        for index in range(number, classes * val, classes):
            os.link(first, f"{folder}/val/images/val_{index}.JPEG")
            annotations.append(f"val_{index}.JPEG\t{wnid}\t0\t32\t44\t62\n")
    (folder / "wnids.txt").write_text("\n".join(reversed(wnids)) + "\n")
    (folder / "words.txt").write_text("".join(f"{w}\tthing {w[-3:]}, other name\n" for w in wnids))
    (folder / "val/val_annotations.txt").write_text("".join(annotations))
    return folder


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(tiny_imagenet, "CLASSES", 4)
    monkeypatch.setattr(tiny_imagenet, "IMAGES_PER_CLASS", {"train": 3, "val": 2})
    return write_tree(tmp_path / "data", classes=4, train=3, val=2)


def cut(root):
    return tinyimagenet_lt(data_root=root, tasks=2, head_size=3, imbalance_ratio=0.5)


@pytest.mark.slow
def test_a_tree_of_the_real_size_has_the_papers_counts(tmp_path):
    source = read_tiny_imagenet(write_tree(tmp_path), tmp_path / "cache")
    stream = long_tailed_stream("tiny", source, tasks=10, head_size=500, imbalance_ratio=0.01)
    assert (stream.size, [len(task.classes) for task in stream.tasks]) == (21_549, [20] * 10)
    assert stream.class_names[7] == "thing 007"
    test = stream.scored["default"]
    assert test.labels.positive.sum(0).tolist() == [50] * 200
    for part in (test, stream.train):
        assert part.images.shape[1:] == (64, 64, 3)
        assert (
            part.images[:, 9, 9] - part.labels.values.argmax(1)[:, None].float()
        ).abs().max() < 2


@pytest.mark.parametrize("place", ["{wnid}", "{wnid}/images", "images/{wnid}"])
def test_val_in_class_folders_and_other_peoples_habits_give_the_same_stream(small, place):
    before, annotations = cut(small.parent).hash, small / "val/val_annotations.txt"
    for line in annotations.read_text().splitlines():
        name, wnid = line.split()[:2]
        target = small / "val" / place.format(wnid=wnid)
        target.mkdir(parents=True, exist_ok=True)
        (small / "val/images" / name).rename(target / name)
    annotations.unlink()
    (target / "._val_0.JPEG").write_text("a Mac's resource fork")
    wnids = small / "wnids.txt"
    wnids.write_bytes(b"\xef\xbb\xbf" + wnids.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert cut(small).hash == before


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("train/n00000002/images/n00000002_1.JPEG", "2 images of class n00000002"),
        ("val/val_annotations.txt", "val_annotations.txt"),
        ("wnids.txt", "wnids.txt: No such file"),
    ],
)
def test_a_missing_file_is_named(small, lost, cause):
    (small / lost).unlink()
    with pytest.raises(UserError, match=cause):
        cut(small.parent)


def test_the_zip_is_checked_and_unpacked(small, tmp_path, monkeypatch):
    packed = tmp_path / "other/tiny-imagenet-200.zip"
    shutil.make_archive(packed.with_suffix(""), "zip", small.parent)
    archive = replace(tiny_imagenet.ARCHIVE, md5=hashlib.md5(packed.read_bytes()).hexdigest())
    monkeypatch.setattr(tiny_imagenet, "ARCHIVE", archive)
    assert cut(packed.parent).hash == cut(small).hash


def test_the_command_trains_skips_and_notices_a_changed_image(command, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny_imagenet, "IMAGES_PER_CLASS", {"train": 1, "val": 1})
    folder = write_tree(tmp_path / "data", train=1, val=1)
    arguments = ["dataset=tinyimagenet_lt", "data_root=data", "backbone=convnet", "epochs=1"]
    arguments += ["backbone.width=8", "dataset.head_size=1", "imbalance_ratio=1", "strategy=icarl"]
    arguments += ["buffer.size=50", "dataset.tasks=[150,50]"]
    status, out, _ = command(*arguments)
    assert (status, "fewer exemplars than classes" in out) == (0, True)
    assert [task["train"] for task in results()[0]["stream"]["tasks"]] == [150, 50]
    assert command(*arguments).out.startswith("Skipped")
    Image.new("L", (64, 64), 255).save(folder / "val/images/val_3.JPEG")
    assert "data has changed" in command(*arguments).err
