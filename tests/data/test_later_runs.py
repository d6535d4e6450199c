"""What the readers owe to a stored run: when it is continued, resumed or asked to predict."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import TINY, photograph, splits_by_file, write_classes, write_dicom
from PIL import Image
from toys import train

from rcl.base.errors import UserError
from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.data.images.sketch_file import labels_in, read_sketches
from rcl.data.images.sketches import sketch
from rcl.predict import predict
from rcl.record.folder import RunFolder
from rcl.record.identity import run_name

NCM = ("strategy=ncm", *TINY, "dataset.image_size=32")
ALL_TRAIN = ("dataset.test_share=0", "dataset.val_share=0")


def config_for(data, *overrides):
    return load_config("dataset=folder", f"dataset.path={data}", *overrides)


def prepared(data, *overrides):
    return build_experiment(config_for(data, *overrides))


def save(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)


@pytest.fixture
def first(tmp_path):
    for number in range(12):
        split = "train" if number < 8 else "test"
        save(photograph(number), tmp_path / f"old/{split}/{'ab'[number % 2]}/{number}.png")
    train(prepared(tmp_path / "old", *NCM, "dataset.val_share=0"), tmp_path / "first")
    return tmp_path / "first"


def test_a_top_up_trains_on_all_its_images_while_the_earlier_test_images_remain(first, tmp_path):
    write_classes(tmp_path / "more", {"a": 3})
    top_up = (tmp_path / "more", f"continue_from={first}", *ALL_TRAIN)
    result = train(prepared(*top_up), tmp_path / "second")
    assert result["stream"]["tasks"][-1]["train"] == 3
    assert len(np.load(tmp_path / "second/predictions.npz")["ids"]) == 4
    shutil.rmtree(tmp_path / "old/test")
    with pytest.raises(UserError, match=r"Nothing can be scored.*\n.*dataset.test_share"):
        prepared(*top_up)


@pytest.mark.parametrize("lost", ["old/train", "first/sketches.npz"])
def test_copies_are_found_across_two_continued_runs(first, tmp_path, lost):
    (shutil.rmtree if lost == "old/train" else Path.unlink)(tmp_path / lost)
    save(photograph(50), tmp_path / "more/a/50.png")
    second = prepared(tmp_path / "more", f"continue_from={first}", *ALL_TRAIN)
    assert train(second, tmp_path / "second")["warnings"] == []

    save(photograph(0), tmp_path / "last/test/a/zero.jpg")
    save(photograph(9), tmp_path / "last/train/b/nine.jpg")
    save(photograph(50), tmp_path / "last/train/b/fifty.jpg")
    third = prepared(tmp_path / "last", f"continue_from={tmp_path / 'second'}")
    assert splits_by_file(third.stream)["test/a/zero.jpg"] == "unused"
    scored = [
        third.stream.provenance.origins[n].file for n in third.stream.scored["default"].ids.tolist()
    ]
    assert sorted(Path(file).stem for file in scored) == ["10", "11", "8"]
    assert "Learned before: 1 image, 1 with other labels." in third.stream.messages


def test_a_resaved_folder_keeps_its_splits(first, tmp_path):
    for number in range(12):
        save(photograph(number), tmp_path / f"again/{'ab'[number % 2]}/{number}.jpg")
    splits = splits_by_file(prepared(tmp_path / "again", f"continue_from={first}").stream)
    assert [splits[f"{'ab'[n % 2]}/{n}.jpg"] for n in range(12)] == ["train"] * 8 + ["test"] * 4


@pytest.mark.parametrize("fixture", ["sketches1", "sketches2"])
def test_stored_sketches_keep_their_meaning(fixture):
    """The fixture's file is never made again."""
    stored = read_sketches(RunFolder(Path(__file__).parents[1] / "fixtures" / fixture))
    pixels = torch.from_numpy(np.stack([photograph(number) for number in stored]))
    cells = [np.frombuffer(kept.cells, np.uint8) for kept in stored.values()]
    assert np.abs(np.int16(cells) - sketch(pixels)).max() <= 1
    assert labels_in([*stored.values()], 3, multi_label=False).class_indices.tolist() == [1, 0]


@pytest.mark.parametrize("contrast", ["[7700,200]", "null"])
def test_the_contrast_is_kept_for_predicting_and_continuing(tmp_path, contrast):
    for number in range(24):
        values = np.random.RandomState(number).randint(7600, 7640, (8, 8)) + 150 * (number % 2)
        place = "new/c" if number >= 20 else f"old/{'ab'[number % 2]}"
        save(Image.fromarray(np.uint16(values)), tmp_path / f"{place}/{number}.tif")
    trial = prepared(tmp_path / "old", *NCM, f"dataset.window={contrast}")
    train(trial, run := tmp_path / "run")
    stored = np.load(run / "predictions.npz")
    files = [
        trial.stream.provenance.root / trial.stream.provenance.origins[number].file
        for number in stored["ids"]
    ]
    assert np.allclose([a.logits for a in predict(run, *files)], stored["logits"], atol=1e-2)
    later = prepared(tmp_path / "new", f"continue_from={run}").stream
    assert later.provenance.decoding.saved() == trial.stream.provenance.decoding.saved()
    assert later.train.pixels.max() > 200  # and 30 without the window


def test_a_run_of_the_first_release_keeps_its_readers(tmp_path, monkeypatch):
    for number in range(10):
        values = np.random.RandomState(number).randint(256, size=(8, 8), dtype=np.uint8)
        file = tmp_path / "ab"[number % 2] / f"{number}.dcm"
        write_dicom(file, values, bits=8, PresentationLUTShape="INVERSE")
    config = config_for(tmp_path, *NCM, f"out={tmp_path / 'outputs'}")
    run, mended = Path(config["out"], run_name(config)), build_experiment(config).stream
    with monkeypatch.context() as patch:
        patch.setattr("rcl.config.build.begun_with", lambda _: {"reader_version": 1})
        old = build_experiment(config)
    result = train(old, run)
    manifest, model = json.loads((run / "stream.json").read_bytes()), torch.load(run / "model.pt")
    del manifest["reader_version"], model["preprocessing"]["decoding"]
    (run / "stream.json").write_text(json.dumps(manifest))
    torch.save(model | {"format": 3}, run / "model.pt")

    assert build_experiment(config).stream.hash == result["stream"]["hash"] != mended.hash
    assert build_experiment(config | {"rerun": True}).stream.hash == mended.hash
    stored = np.load(run / "predictions.npz")
    files = [tmp_path / old.stream.provenance.origins[number].file for number in stored["ids"]]
    assert np.allclose([a.logits for a in predict(run, *files)], stored["logits"], atol=1e-2)


def test_a_folder_with_a_training_file_among_its_test_images_can_be_given_again(first, tmp_path):
    shutil.copy(tmp_path / "old/train/a/0.png", tmp_path / "old/test/a/twin.png")
    splits = splits_by_file(prepared(tmp_path / "old", f"continue_from={first}").stream)
    assert (splits["train/a/0.png"], splits["test/a/twin.png"]) == ("train", "unused")


def test_a_class_that_always_looks_the_same_keeps_its_test_images(tmp_path):
    for number in range(25):
        noise = np.random.RandomState(number).randint(2, size=(48, 48, 3), dtype=np.uint8)
        place = tmp_path / ("old" if number < 20 else "new")
        save(Image.fromarray(np.asarray(photograph(77)) // 2 + noise), place / f"good/{number}.png")
        save(photograph(number), place / f"flawed/{number}.png")
    train(prepared(tmp_path / "old", *NCM), tmp_path / "first")
    stream = prepared(tmp_path / "new", f"continue_from={tmp_path / 'first'}", *ALL_TRAIN).stream
    assert stream.scored["default"].labels.positive.sum(0).tolist() == [4, 4]
    assert stream.past.repeats is None
