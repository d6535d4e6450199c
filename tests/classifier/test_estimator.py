import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from digit_files import DIGITS, write_digit
from kept import TINY, assert_same, fit_of, rows_of, table
from pictures import write_dicom
from PIL import Image
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from rcl import Classifier
from rcl.base.errors import UserError
from rcl.prediction.predictor import Predictor

ROWS = rows_of(0, 2, 7)
X, Y = (15 * DIGITS.images[ROWS]).astype(np.uint8), DIGITS.target[ROWS]


def small():
    return Classifier(backbone="convnet", image_size=8)


def data_set(files):
    import datasets

    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["o", "z", "t"])}
    columns = {"image": [{"bytes": f.read_bytes()} for f in files], "label": (Y % 3).tolist()}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def test_it_works_in_pipelines_and_searches(rcl):
    assert is_classifier(small())
    scores = cross_val_score(
        make_pipeline(FunctionTransformer(np.flip, kw_args={"axis": 2}), small()), X, Y, cv=3
    )
    assert scores.min() > 0.85
    chances = cross_val_predict(small(), X, Y, cv=2, method="predict_proba")
    assert np.mean(np.array([0, 2, 7])[chances.argmax(1)] == Y) > 0.85
    search = GridSearchCV(small(), {"image_size": [8, 12]}, cv=2).fit(list(X), Y)
    assert search.predict(X).dtype == Y.dtype
    steps = make_pipeline(small(), StandardScaler(), LogisticRegression())
    assert steps.fit(X, Y).score(X, Y) > 0.95
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(X)


def test_every_form_of_the_images_gives_the_same_answers(rcl):
    files = [write_digit(".", row) for row in ROWS]
    classifier = small().fit(X, Y)
    classifier.save("m")
    expected, predictor, images = classifier.predict_proba(X), Predictor("m"), data_set(files)
    frame = pd.DataFrame({"path": [*map(str, files)], "label": Y}, index=ROWS[::-1])
    for form in (
        files,
        np.array([*map(str, files)]),
        [file.read_bytes() for file in files],
        [*map(Image.open, files)],
        X[:, :, :, None],
        frame["path"],
        frame,
        pd.Series([file.read_bytes() for file in files]),
        images,
        images["image"],
    ):
        assert classifier.predict_proba(form) == pytest.approx(expected, abs=1e-4)
        scores = [[*answer.scores.values()] for answer in predictor.predict(form)]
        assert np.array(scores) == pytest.approx(expected, abs=1e-4)
    assert small().fit(images, images["label"]).score(files, Y % 3) > 0.95
    scan = write_dicom(Path("scans/a.dcm"), X[0], bits=8)
    assert classifier.predict_proba([scan.read_bytes()]) == pytest.approx(expected[:1], abs=1e-4)


def test_edits_pickles_and_folders_all_give_the_commands_model(rcl):
    files, names = [write_digit(".", row) for row in ROWS], [f"d{digit}" for digit in Y]
    rcl("learn", "once", table("a.csv", dict(zip(ROWS[5:], names[5:], strict=True))), *TINY)
    classifier = small().partial_fit(files[:40], ["wrong"] * 10 + names[10:40])
    classifier = pickle.loads(pickle.dumps(classifier))
    classifier.save("m")
    classifier = Classifier.load("m").partial_fit(files, names).forget(files[:5])
    assert "Forgot 5 images." in classifier.report_
    classifier.save("m")
    assert_same("m", "once")
    assert classifier.get_params() == small().get_params()
    assert Classifier.load("m@1").classes_.tolist() == ["d0", "d2", "wrong"]
    with pytest.raises(UserError, match="earlier version"):
        Classifier.load("m@1").partial_fit(files, names)

    rcl("forget", "m", "--class", "d7")
    for folder in ("m", "once", "images"):
        with pytest.raises(UserError, match=r"has versions that|is no model"):
            classifier.save(folder)
    classifier.save("m", replace=True)
    assert_same("m", "once")


def test_multi_label_columns_keep_their_order_and_their_unknowns(rcl):
    marks = pd.DataFrame({"zero": Y == 0, "even": Y % 2 == 0, "never": False}).astype(float)
    marks.iloc[::3, 0] = np.nan
    classifier = small().fit(X, marks)
    assert classifier.classes_.tolist() == ["zero", "even", "never"]
    assert (classifier.predict(X) == np.stack([Y == 0, Y % 2 == 0, Y < 0], 1)).mean() > 0.95
    classifier.save("m")
    assert fit_of("m").held_out.counts[:, [1, 3]].tolist() == [[60, 30], [20, 40]]
    lists = [["even", "zero"][: {0: 2, 2: 1, 7: 0}[digit]] for digit in Y]
    assert small().fit(X, lists).classes_.tolist() == ["even", "zero"]


def test_bad_input_is_refused_and_changes_nothing(rcl):
    classifier = small().fit(X, Y, groups=np.arange(90) // 3)
    for images, labels, cause in (
        (X, Y[1:], "89 labels"),
        (X[:2], [1, None], "is missing"),
        ([b"no image"], [1], "image 0"),
        (["absent.png"], [1], "No such file"),
        (X[:2] / 255, [1, 2], "is no image"),
        (X[:2], [[1, 0], [0, 1]], "single-label"),
        ("photos", [1], "a list of images"),
        (np.zeros((8, 8, 3), np.uint8), [1] * 8, "a list of images"),
    ):
        with pytest.raises(UserError, match=cause):
            classifier.partial_fit(images, labels)
    assert classifier.forget(groups=0).version_ == 2
    assert "Forgot 3 images." in classifier.report_


def test_parquet_tables_with_embedded_images_are_read_everywhere(rcl):
    files = [write_digit(".", row) for row in ROWS]
    images = data_set(files)
    images.select(range(1, 90)).to_parquet("train-00000-of-00001.parquet")
    images.select([0]).to_parquet("test-00000-of-00001.parquet")
    labels = {row: "ozt"[digit % 3] for row, digit in zip(ROWS[1:], Y[1:], strict=True)}
    rcl("learn", "once", table("a.csv", labels), *TINY)
    rcl("learn", "m", *sorted(Path().glob("*.parquet")), *TINY)
    assert_same("m", "once")
    assert fit_of("m").tested.images == 1
    (answer,) = rcl.answers("m", "--labels", "test-00000-of-00001.parquet")
    assert answer["prediction"] == answer["true_label"] == "o"
    rcl("forget", "m", files[0], files[1])
    assert len([*Path("cache/tables").glob("*/row*")]) == 88

    contents = [file.read_bytes() for file in files]
    pd.DataFrame({"img": contents, "tags": [["a", "b"][: d % 3] for d in Y]}).to_parquet(
        "t.parquet"
    )
    out = rcl(
        "run", "dataset=table", "dataset.path=t.parquet", "dataset.image_size=8", "backbone=convnet"
    )
    assert "Read 90 images of 2 classes, multi-label" in out
    Path("cut.parquet").write_bytes(Path("t.parquet").read_bytes()[:999])
    assert "Cannot read" in rcl.refusal("learn", "m", "cut.parquet")
