"""Images that come again under continue_from: a picture counts once, with its latest labels."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from pictures import TINY, photograph, write_classes, write_table
from toys import experiment, train

from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.data.examples import Examples
from rcl.data.labels import Labels
from rcl.discriminant.incremental import IncrementalDiscriminant
from rcl.models.saved import load_model
from rcl.predict import predict

SETTINGS = {"bda": (), "ncm": (), "ranpac": ("strategy.features=32",), "er": ("epochs=1",)}
RIGHT = ["abc"[number % 3] for number in range(30)]
WRONG = ["d" if number == 0 else "a" if number < 9 else name for number, name in enumerate(RIGHT)]


def run_on(root, name, labels, *overrides, suffix="png"):
    rows = [
        (f"{n}.{suffix}", label, "train" if n < 24 else "test") for n, label in enumerate(labels)
    ]
    for number, (file, *_) in enumerate(rows):
        photograph(number).save(root / file, quality=95)
    table = write_table(root / f"{name}.csv", ("path", "label", "split"), *rows)
    if not any(each.startswith("continue_from") for each in overrides):
        overrides = (*TINY, "dataset.image_size=32", *overrides)
        if not any(each.startswith("precision") for each in overrides):
            overrides += ("precision=fp32",)
    config = load_config("dataset=table", f"dataset.path={table}", *overrides)
    train(build_experiment(config), root / name)
    return root / name


def logits_of(run):
    answers = predict(run, [photograph(number) for number in range(40, 50)])
    return np.array([answer.logits for answer in answers])


@pytest.mark.parametrize("strategy", ["bda", "ncm", "ranpac"])
@pytest.mark.parametrize("label_type", ["single_label", "multi_label"])
def test_after_corrections_the_model_is_that_of_the_right_labels(tmp_path, strategy, label_type):
    method = (f"strategy={strategy}", *SETTINGS[strategy], f"dataset.label_type={label_type}")
    wrong = ["a", *WRONG[1:]]
    kept = ("dataset.val_share=0",)
    run = run_on(tmp_path, "first", wrong, *method, *kept)
    for name, labels in (("again", wrong), ("right", RIGHT), ("last", RIGHT)):
        run = run_on(tmp_path, name, labels, f"continue_from={run}", *kept)
    expected = logits_of(run_on(tmp_path, "whole", RIGHT, *method, *kept))
    assert logits_of(run) == pytest.approx(expected, abs=0.01 * np.abs(expected).max())


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_method_without_steps_goes_on_in_its_earlier_precision(tmp_path, precision):
    first = run_on(tmp_path, "first", RIGHT, "strategy=ncm", f"precision={precision}")
    later = run_on(tmp_path, "later", WRONG, f"continue_from={first}")
    assert json.loads((later / "result.json").read_bytes())["environment"]["precision"] == precision


@pytest.mark.parametrize("is_of_last_release", [False, True])
def test_a_resaved_copy_corrects_its_original(tmp_path, is_of_last_release):
    first = run_on(tmp_path, "first", WRONG, "strategy=bda")
    if is_of_last_release:  # which kept no checksums of single-label images
        state = torch.load(first / "strategy.pt")
        state["strategy"]["discriminant"]["counted"] = torch.zeros(0, dtype=torch.int64)
        torch.save(state, first / "strategy.pt")
    later = run_on(tmp_path, "later", RIGHT, f"continue_from={first}", suffix="jpg")
    moments = torch.load(later / "strategy.pt")["strategy"]["discriminant"]
    assert moments["counts"].sum(1).tolist() == [8, 8, 8, 0]
    assert moments["images"] == 24
    assert logits_of(later)[:, 3].max() < -1e6


def test_exemplars_take_their_corrected_labels(tmp_path):
    first = run_on(tmp_path, "first", WRONG, "strategy=er", "epochs=1")
    later = run_on(tmp_path, "later", RIGHT, f"continue_from={first}")
    assert torch.load(later / "strategy.pt")["buffer"]["values"].sum(0).tolist() == [16, 16, 16, 0]


@given(
    st.lists(
        st.dictionaries(st.integers(0, 7), st.integers(0, 26), min_size=1), min_size=1, max_size=4
    ),
    st.booleans(),
)
def test_the_sums_after_any_edits_are_those_of_the_latest_labels(edits, multi_label):
    images = torch.arange(8, dtype=torch.uint8).view(8, 1, 1, 1)
    features, truth = torch.randn(8, 3), torch.zeros(8, 3)
    discriminant = IncrementalDiscriminant(3, 3, multi_label=multi_label)
    for edit in edits:
        rows, codes = torch.tensor([*edit]), torch.tensor([*edit.values()])[:, None]
        cells = codes // torch.tensor([1, 3, 9]) % 3  # absent, present or unknown
        labels = Labels.observe(cells == 1).only(cells < 2)
        if not multi_label:
            labels = Labels.observe(codes % 3 == torch.arange(3))
        data = Examples(images[rows], labels, rows)
        discriminant.add(data, lambda part: features[part.flatten().long()], torch.ones(3).bool())
        truth[rows] = labels.values.where(labels.known, truth[rows])
    met, moments = features[sorted({row for edit in edits for row in edit})], discriminant.moments
    assert moments.images == len(met)
    assert moments.counts.sum(1).equal(truth.sum(0))
    assert torch.allclose(moments.sums.sum(1), truth.T @ features, atol=1e-4)
    assert torch.allclose(moments.scatter, (met - met.mean(0)).T @ (met - met.mean(0)), atol=1e-3)


@pytest.fixture(scope="module")
def on_timm(tmp_path_factory):
    root = tmp_path_factory.mktemp("timm")
    write_classes(root / "photos", {"a": 5, "b": 5})
    torch.save(timm.create_model("test_resnet").state_dict(), root / "best.pt")
    backbone = ("backbone=timm", "backbone.model=test_resnet", f"backbone.weights={root}/best.pt")
    return root, (
        "dataset=folder",
        f"dataset.path={root}/photos",
        "dataset.image_size=32",
        *backbone,
    )


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_what_a_continued_run_cannot_do_is_refused_even_in_a_dry_run(command, on_timm, dry_run):
    root, arguments = on_timm
    assert command(*arguments).status == 0
    (run,) = Path("outputs").iterdir()
    assert str(root).encode() not in (run / "model.pt").read_bytes()
    continuing = (*arguments[:2], f"continue_from={run}", f"dry_run={dry_run}")
    for typed, words in (
        ("backbone=vit_b16", "keeps its backbone"),
        ("backbone.input_size=64", "keeps its backbone"),
        (arguments[-1], "backbone.weights has no effect"),
        ("dataset.fit=crop", "has dataset.fit=halfway"),
        ("dataset.window=[1,2]", "has dataset.window=None"),
        ("dataset.exclude_classes=[a]", "would still predict"),
    ):
        outcome = command(*continuing, typed)
        assert outcome.status == 2
        assert words in outcome.err
    assert command(*continuing, "backbone=timm").status == 0


def test_new_weights_at_the_old_path_are_another_run(command, on_timm, tmp_path):
    file = shutil.copy(on_timm[0] / "best.pt", tmp_path / "best.pt")
    arguments = (*on_timm[1][:-1], f"backbone.weights={file}")
    command(*arguments)
    file.touch()
    assert "Skipped" in command(*arguments).out
    torch.save(timm.create_model("test_resnet").state_dict(), file)
    assert "weights have changed" in command(*arguments).err
    assert command(*arguments, "rerun=true").status == 0
    assert "Skipped" in command(*arguments).out


def test_the_advice_on_a_run_made_in_python_works(command, tmp_path):
    write_classes("photos", {"a": 5, "b": 5})
    config = load_config("dataset=folder", "dataset.path=photos", "strategy=ncm", *TINY)
    train(replace(build_experiment(config), config=None), tmp_path / "first")
    continuing = ("dataset=folder", "dataset.path=photos", "continue_from=first")
    assert "made in Python" in (error := command(*continuing).err)
    assert "Give strategy=ncm" in error
    assert "has backbone.architecture=convnet" in command(*continuing, "strategy=ncm").err
    assert command(*continuing, "strategy=ncm", *TINY).status == 0


@pytest.mark.parametrize(
    ("augmentation", "views"),
    [("none", []), ("crop", [{"mirror": False}]), ("flip", [{"mirror": True}])],
)
def test_a_test_uses_only_the_views_that_training_has(tmp_path, augmentation, views):
    run = experiment("blp_many", epochs=1)
    train(replace(run, settings=replace(run.settings, augmentation=augmentation)), tmp_path)
    additions = load_model(tmp_path / "model.pt").additions
    assert [json.loads(bytes(each.description.tolist()))[1] for each in additions] == views
