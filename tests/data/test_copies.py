"""The same picture in two splits or in two classes."""

import io
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pictures import photograph, splits_by_file, write_table
from PIL import Image

from rcl.data.images.sketches import copy_sets, pixels_in, sketch
from rcl.data.own.stream import folder, table

SIDE = 32


def sets_of(images, side=SIDE):
    squares = [image.resize((side, side), Image.Resampling.BILINEAR) for image in images]
    pixels = torch.from_numpy(np.stack(squares))
    return copy_sets(sketch(pixels), pixels_in(pixels))


def write_photographs(root, classes, count=5, first=0):
    for place, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        for number in range(count):
            photograph(first + 100 * place + number).save(root / name / f"{number}.png")


def save_again(original, copy):
    Image.open(original).resize((64, 64)).save(copy, quality=90)


@given(
    number=st.integers(0, 19),
    kind=st.sampled_from(["JPEG", "WEBP"]),
    quality=st.integers(75, 95),
    side=st.integers(96, 200),
)
def test_a_copy_that_was_saved_again_is_found_and_nothing_else(number, kind, quality, side):
    images, copy = [photograph(n, (128, 128)) for n in range(20)], io.BytesIO()
    images[number].resize((side, side)).save(copy, kind, quality=quality)
    sets = sets_of([*images, Image.open(copy)])
    assert (len({*sets}), sets[-1]) == (20, sets[number])


def test_pictures_from_a_fixed_camera_are_no_copies():
    scene, random = np.int16(photograph(0)) // 2 + 60, np.random.RandomState(0)
    noisy = [np.uint8(scene + random.randint(-20, 20, scene.shape)) for _ in range(30)]
    assert len({*sets_of(map(Image.fromarray, noisy))}) == 30
    flawed = scene.copy()
    flawed[20:23, 20:23] += 50
    assert sets_of(Image.fromarray(np.uint8(pixels)) for pixels in (scene, flawed)) in (
        [0, 1],
        [1, 0],
    )


def test_a_picture_in_two_classes_or_with_contrary_labels_is_a_warning(tmp_path):
    write_photographs(tmp_path, "ab")
    shutil.copy(tmp_path / "a/0.png", tmp_path / "b/twin.png")
    (warning,) = folder(path=tmp_path, image_size=SIDE).warnings
    assert "in two classes (1 image): b/twin.png (b) = a/0.png (a)." in warning

    rows = [(f"{c}/{n}.png", int(c == "a"), int(c == "b")) for c in "ab" for n in range(5)]
    for cells, count in ((("", 0), 0), ((0, 0), 1)):
        file = write_table(tmp_path / "t.csv", ("path", "x", "y"), *rows, ("b/twin.png", *cells))
        warnings = table(path=file, image_size=SIDE).warnings
        assert sum("contradict" in line for line in warnings) == count


def test_small_things_of_equal_mass_before_a_fixed_camera_are_no_copies():
    y, x = np.mgrid[:128, :128]
    dy, dx, board = abs(y - 44), abs(x - 68), 70 + 110 * ((y // 21 + x // 21) % 2)
    ring, cross = (
        abs(np.hypot(dy, dx) - 3.5) < 1,
        (np.minimum(dy, dx) < 1.5) & (np.maximum(dy, dx) < 5),
    )
    scenes = [
        np.where(shape, 235, board) + np.random.RandomState(n).normal(0, 3, y.shape)
        for n, shape in enumerate((ring, cross, ring))
    ]
    images = [Image.fromarray(np.uint8(scene.clip(0, 255))).convert("RGB") for scene in scenes]
    assert sets_of(images, 128) == [0, 1, 0]


@pytest.mark.parametrize(("one", "other"), [("train", "val"), ("train", "test"), ("val", "test")])
def test_in_given_splits_a_copy_is_not_scored(tmp_path, one, other):
    for number, split in enumerate(("train", "val", "test")):
        write_photographs(tmp_path / split, "ab", 2, first=1000 * number)
    clean = folder(path=tmp_path, image_size=SIDE)
    save_again(tmp_path / one / "a/1.png", tmp_path / other / "a/copy.jpg")
    stream = folder(path=tmp_path, image_size=SIDE)
    assert (stream.hash, stream.warnings) == (clean.hash, ())
    assert f"(1 image): {other}/a/copy.jpg." in "".join(stream.messages)
    (warning,) = folder(path=tmp_path, image_size=SIDE, group_copies=False).warnings
    assert f"(1 image): {other}/a/copy.jpg = {one}/a/1.png." in warning


@pytest.mark.parametrize("copies", [1, 5])
def test_copies_are_drawn_together_and_train_once(tmp_path, copies):
    write_photographs(tmp_path, "ab", 10)
    for file in [*tmp_path.glob("*/*.png")]:
        for number in range(copies):
            Image.open(file).save(file.with_suffix(f".{number}.jpg"), quality=95 - 3 * number)
    stream = folder(path=tmp_path, image_size=SIDE)
    stems = {(file.split(".")[0], split) for file, split in splits_by_file(stream).items()}
    assert (len(stems), len(stream.train), stream.warnings) == (20, 16, ())


def test_a_class_that_always_looks_the_same_is_still_scored(tmp_path):
    write_photographs(tmp_path, ["flawed"], 10)
    (tmp_path / "good").mkdir()
    for number in range(20):
        noise = np.random.RandomState(number).randint(2, size=(48, 48, 3), dtype=np.uint8)
        Image.fromarray(np.asarray(photograph(77)) // 2 + noise).save(
            tmp_path / f"good/{number}.png"
        )
    stream = folder(path=tmp_path, image_size=48)
    assert stream.scored["default"].labels.positive.sum(0).tolist() == [2, 4]
