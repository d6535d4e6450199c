"""Comparing, drift, and the commands that take a kept model as they take a run."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from digit_files import DIGITS, write_digit
from kept import TINY, assert_alike, fit_of, name_of, rows_of, table
from pictures import write_classes
from PIL import Image
from scipy.stats import chi2
from sklearn.metrics import recall_score
from toys import EXAMPLES

from rcl.prediction.comparing import Outcome, by_holm, chance_of, compare
from rcl.prediction.predictor import Predictor

SMALL_RUN = ("dataset=table", "dataset.image_size=8", "backbone=convnet", "precision=fp32")


def verdicts(out):
    return {line.split()[0]: line.split()[-1] for line in out.partition("B is\n")[2].splitlines()}


def spoiled(rows):
    """Two of three sevens are called twos."""
    return {r: "two" if DIGITS.target[r] == 7 and r % 3 else name_of(r) for r in rows}


def test_the_status_gates_a_release_and_the_latest_labels_judge(rcl):
    rows = rows_of(2, 4, 7, count=90)
    rcl("learn", "m", table("a.csv", spoiled(rows)), *TINY)
    rcl("learn", "m", table("b.csv", rows + rows_of(2, 7, start=90)))
    rcl("rename", "m", "four", "4")
    shutil.rmtree("images")
    out = rcl("compare", "m@1", "m")
    assert (verdicts(out)["seven"], verdicts(out)["4"]) == ("better", "undecided")
    assert "Left out" not in out
    outcome = rcl.attempt("compare", "m", "m@1")
    assert (outcome.status, verdicts(outcome.out)["seven"]) == (1, "worse")
    assert {*verdicts(rcl("compare", "m@2", "m@3")).values()} == {"undecided"}


def test_given_images_score_as_scikit_learn_does_and_trained_groups_are_left_out(rcl):
    rows, fresh = rows_of(2, 7, count=60), rows_of(2, 7, start=60, count=60)
    rcl("learn", "a", table("a.csv", rows, patient=lambda row: row), *TINY)
    rcl("learn", "b", table("b.csv", spoiled(rows)), *TINY)
    relative = rows_of(2, start=130, count=1)
    labels = table("t.csv", fresh + relative, patient=lambda r: rows[0] if r in relative else r)
    comparison = compare(Predictor("a"), Predictor("b"), labels)
    assert comparison.overall.images == len(fresh)
    for model, side in (("a", "first"), ("b", "second")):
        answers = rcl.answers(model, *(write_digit(".", row) for row in fresh))
        recalls = recall_score(
            [*map(name_of, fresh)], [a["prediction"] for a in answers], average=None
        )
        assert [getattr(each, side) for each in comparison.classes] == pytest.approx(recalls)


@pytest.mark.parametrize("multi_label", [False, True], ids=["single", "multi"])
def test_runs_meet_on_the_images_that_neither_trained_on(rcl, multi_label):
    labels = {r: name_of(r) + "|odd" * (multi_label and r % 2) for r in rows_of(2, 4, 7, count=60)}
    path, runs = table("a.csv", labels), []
    for seed in (0, 1):
        rcl(
            "run",
            *SMALL_RUN,
            f"dataset.path={path}",
            "dataset.test_share=0.5",
            f"seed={seed}",
            f"out={seed}",
        )
        runs += Path(str(seed)).iterdir()
    tested = [
        {row[1] for row in Predictor(r).folder.read_origins()[1] if row[3] == "test"} for r in runs
    ]
    assert compare(*map(Predictor, runs)).overall.images == len(tested[0] & tested[1])
    rcl("learn", "m", path, *TINY)
    assert compare(Predictor(runs[0]), Predictor("m")).overall.images == len(tested[0])
    shutil.copy(runs[0] / "model.pt", "alone.pt")
    assert "Give --labels" in rcl.refusal("compare", "alone.pt", "m")


def test_the_paired_test_is_mcnemars_and_holm_corrects_it():
    assert chance_of(np.array([1] * 15 + [-1] * 5 + [0] * 9) / 29) == pytest.approx(
        chi2.sf(81 / 20, 1)
    )
    assert chance_of(np.array([20.0])) == 1  # one patient, however many images
    outcomes = [Outcome("", 1, 0.5, 0.4, chance) for chance in (0.01, 0.04, 0.015, 0.03)]
    assert [each.verdict for each in by_holm(outcomes)] == ["worse", "undecided"] * 2


def test_predict_ends_with_a_line_on_drift(rcl):
    pool = np.random.RandomState(0).permutation(rows_of(2, 4, 7, count=170)).tolist()
    rcl("learn", "m", table("a.csv", pool[:300]), *TINY)

    def drift(rows):
        outcome = rcl.attempt("predict", "m", *(write_digit(".", row) for row in rows))
        assert "is_unknown" not in outcome.out
        line = outcome.err.splitlines()[-1]
        return float(line.partition(": ")[2].partition("%")[0]), line

    unknown, line = drift(pool[300:])
    assert unknown < 10
    assert line.endswith("No share has moved.")
    assert "Shares moved: seven from " in drift([r for r in pool[300:] if DIGITS.target[r] == 7])[1]
    assert drift(rows_of(0, 6))[0] > 50


def test_scoring_and_calibrating_leave_out_what_the_model_has_learned(rcl):
    rows = rows_of(2, 4, count=60)
    rcl("learn", "m", table("a.csv", rows[::2]), *TINY)
    rcl("rename", "m", "two", "2")
    labels = table("all.csv", rows)
    assert "on 60 images" in rcl.attempt("predict", "m", "--labels", labels).err
    assert "Calibrated on 60 images." in rcl("calibrate", "m", "--labels", labels, "--out", "c.pt")
    rcl("calibrate", "m", "--specificity", "2=0.8", "--out", "alone.pt")
    expected = rcl.answers("m", "images", "--unknown", 0.1)
    rcl("rename", "m", "2", "two")
    assert_alike(rcl.answers("m@3", "images", "--unknown", 0.1), expected)
    assert_alike(rcl.answers("alone.pt", "images", "--unknown", 0.1), expected)
    assert b"images/" not in Path("alone.pt").read_bytes()


@pytest.mark.slow
def test_each_version_exports_over_the_last(rcl):
    import onnxruntime

    rcl("learn", "m", table("a.csv", rows_of(2, 4)), *TINY)
    rcl("export", "m", "m.onnx")
    rcl("learn", "m", table("b.csv", rows_of(7)))
    rcl("export", "m", "m.onnx", "--unknown", 0.1)
    files = [write_digit(".", row) for row in rows_of(0, 7, start=40, count=5)]
    images = np.stack([Image.open(file).convert("RGB") for file in files])
    scores, _, is_unknown, _ = onnxruntime.InferenceSession("m.onnx").run(None, {"images": images})
    answers = rcl.answers("m", *files, "--unknown", 0.1)
    assert is_unknown.tolist() == [answer["is_unknown"] == "yes" for answer in answers]
    expected = [[float(answer[name]) for name in fit_of("m").class_names] for answer in answers]
    assert scores == pytest.approx(np.array(expected), abs=1e-3)


@pytest.mark.slow
def test_the_manuals_server_answers_as_the_command_does(rcl):
    rcl("learn", "m", table("a.csv", rows_of(2, 4)), *TINY)
    files = [write_digit(".", row) for row in rows_of(2, 4, start=40, count=4)]
    command = [sys.executable, EXAMPLES / "serve.py", "m", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            with ThreadPoolExecutor(4) as pool:
                answers = list(
                    pool.map(lambda f: json.load(urlopen(address, f.read_bytes())), files)
                )
            with pytest.raises(HTTPError, match="400"):
                urlopen(address, str(files[0]).encode())
        finally:
            server.kill()
    for answer, expected in zip(answers, rcl.answers("m", *files), strict=True):
        assert answer["classes"] == [expected["prediction"]]
        assert answer["scores"]["two"] == pytest.approx(float(expected["two"]), abs=1e-4)


def test_a_stray_xml_file_does_not_make_annotations_of_class_folders(rcl):
    write_classes("photos", {"cat": 3, "dog": 3})
    write_classes("fresh", {"cat": 2, "dog": 2}, first=10)
    rcl("learn", "m", "photos", *TINY)
    Path("fresh/camera.xml").write_text("<settings/>")
    assert len(rcl.answers("m", "--labels", "fresh")) == 4
