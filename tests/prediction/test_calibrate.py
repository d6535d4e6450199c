import csv
import io
import pickle
import re

import numpy as np
import pytest
import torch
from digit_files import NAMES, digit_run
from hypothesis import given
from hypothesis import strategies as st
from pictures import TINY, photograph, write_table
from PIL import Image
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression
from toys import outcome_of

from rcl import calibrate, predict
from rcl.base.errors import UserError
from rcl.data.sources import IN_MEMORY
from rcl.discriminant.novelty import Novelty
from rcl.discriminant.temperature import platt_scaling
from rcl.metrics.operating_points import Rate, Target
from rcl.models.saved import load_model
from rcl.prediction.calibration_fit import (
    calibration_error,
    temperature_and_biases,
)
from rcl.prediction.predictor import Predictor


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    return digit_run(tmp_path_factory.mktemp("single"), "strategy=ncm")


@pytest.fixture(scope="module")
def multi(tmp_path_factory):
    return digit_run(tmp_path_factory.mktemp("multi"), "strategy=ncm", multi_label=True)


@pytest.fixture
def calibrated(capfd, tmp_path):
    def run(trained, *options, name="new.pt"):
        outcome = outcome_of(
            calibrate, capfd, trained[0], "--labels", trained[1], "--out", tmp_path / name, *options
        )
        return tmp_path / name, outcome

    return run


def answers(capfd, model, table, split, *options):
    outcome = outcome_of(predict, capfd, model, "--labels", table, "--split", split, *options)
    assert outcome.status == 0, outcome.err
    return list(csv.DictReader(io.StringIO(outcome.out)))


def rates(rows, name):
    pairs = [[name in row[key].split("|") for key in ("true_label", "prediction")] for row in rows]
    return np.mean([p for t, p in pairs if t]), np.mean([not p for t, p in pairs if not t])


def test_temperature_and_biases_are_found_again():
    logits, biases = 20 * torch.randn(20_000, 3) + 7, torch.tensor([1.0, 0, -1])
    classes = torch.multinomial((0.1 * logits + biases).softmax(1), 1).flatten()
    scale, shifts = temperature_and_biases(logits, classes)
    assert (scale, *(shifts - shifts[1]).tolist()) == pytest.approx(
        (0.1, 1, 0, -1), rel=0.05, abs=0.004
    )


def test_platt_scaling_is_scikit_learns_logistic_regression():
    logits = torch.randn(5000) / 50 + 3
    truth = torch.rand(5000) < (100 * (logits - 3) - 1).sigmoid()
    fit = LogisticRegression(C=1e9, tol=1e-9).fit(50 * (logits[:, None].double() - 3), truth)
    scale, shift = platt_scaling(logits, truth)
    expected = fit.predict_proba(50 * (logits[:, None] - 3))[:, 1]
    assert (scale * logits + shift).sigmoid().numpy() == pytest.approx(expected, abs=0.005)


def test_the_calibration_error_weighs_each_bins_gap():
    confidences, right = torch.tensor([0.9, 0.9, 0.9, 0.3]), torch.tensor([1, 1, 0, 1])
    assert calibration_error(confidences, right) == pytest.approx(0.75 * (0.9 - 2 / 3) + 0.25 * 0.7)


def test_the_interval_is_clopper_and_pearsons():
    assert Rate(45, 50).interval == pytest.approx((beta.ppf(0.025, 45, 6), beta.ppf(0.975, 46, 5)))


@given(
    st.lists(st.tuples(st.floats(0, 1, width=32), st.booleans()), max_size=40),
    st.floats(0.01, 0.99),
    st.booleans(),
)
def test_a_threshold_reaches_its_target_even_with_ties(pairs, target, is_sensitivity):
    probabilities, truth = map(torch.tensor, zip(*pairs, (0.5, True), (0.5, False), strict=True))
    kind = "sensitivity" if is_sensitivity else "specificity"
    own = probabilities[truth == is_sensitivity]
    passed = probabilities >= Target(kind, target).threshold(own, probabilities)
    assert (passed == truth)[truth == is_sensitivity].double().mean() >= target - 1e-6


def test_probabilities_become_calibrated_on_other_images(single, calibrated, capfd):
    file, outcome = calibrated(single)
    assert "Left out, as training images" in outcome.out
    assert "Left out, as test images" in outcome.out
    errors = []
    for model in (single[0], file):
        rows = answers(capfd, model, single[1], "test")
        best = [max(map(float, list(row.values())[2:-1])) for row in rows]
        right = [row["prediction"] == row["true_label"] for row in rows]
        errors.append(calibration_error(torch.tensor(best), torch.tensor(right)))
    assert errors[1] < 0.06 < 0.3 < errors[0]
    assert (
        load_model(file).backbone.state_dict().keys()
        == load_model(single[0] / "model.pt").backbone.state_dict().keys()
    )


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_each_class_gets_its_operating_point_as_printed(kind, request, calibrated, capfd):
    trained = request.getfixturevalue(kind)
    file, outcome = calibrated(trained, "--sensitivity", "0.95", "--specificity", "two=0.99")
    rows = answers(capfd, file, trained[1], "val")
    (sensitivity, _), (_, specificity) = rates(rows, "four"), rates(rows, "two")
    assert sensitivity >= 0.95
    assert specificity >= 0.99
    lines = {line.split()[0]: line for line in outcome.out.splitlines()}
    assert (f"{sensitivity:.3f} (" in lines["four"], f"{specificity:.3f} (" in lines["two"]) == (
        True,
        True,
    )
    assert re.search(r"0.95, with 95% confidence, which takes 59 .*\(only 9\d%\)", outcome.out)


def test_a_class_with_an_operating_point_wins_and_the_others_share_the_rest(
    single, calibrated, capfd
):
    file, _ = calibrated(single, "--sensitivity", "five=0.95")
    threshold = load_model(file).thresholds[Predictor(file).class_names.index("five")]
    for row in answers(capfd, file, single[1], "test"):
        scores = {name: float(row[name]) for name in list(row)[2:-1]}
        expected = "five" if scores.pop("five") >= threshold else max(scores, key=scores.get)
        assert row["prediction"] == expected


def test_without_a_target_a_multi_label_model_keeps_its_answers(multi, calibrated, capfd):
    before, after = (answers(capfd, m, multi[1], "test") for m in (multi[0], calibrated(multi)[0]))
    assert [row["prediction"] for row in before] == [row["prediction"] for row in after]
    assert before[0]["even"] != after[0]["even"]


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_shares_change_the_odds_by_bayes_rule(kind, request, calibrated, capfd):
    trained = request.getfixturevalue(kind)
    files = calibrated(trained)[0], calibrated(trained, "--shares", "two=0.01", name="rare.pt")[0]
    before, after = (answers(capfd, file, trained[1], "val") for file in files)
    share = np.mean(["two" in row["true_label"] for row in before])
    row = np.argmin([abs(float(row["two"]) - 0.5) for row in before])
    first, second = (
        float(rows[row]["two"]) / (1 - float(rows[row]["two"])) for rows in (before, after)
    )
    assert second / first == pytest.approx(0.01 / 0.99 / (share / (1 - share)), rel=0.01)


def test_a_calibrated_file_can_be_calibrated_again(single, calibrated, capfd):
    once, _ = calibrated(single)
    rare, _ = calibrated(single, "--shares", "two=0.01", "--sensitivity", "0.9", name="rare.pt")
    twice, _ = calibrated((rare, single[1]), name="twice.pt")
    first, second = (
        [float(r["two"]) for r in answers(capfd, f, single[1], "test")] for f in (once, twice)
    )
    assert first == pytest.approx(second, abs=0.01)
    assert (
        min(rates(answers(capfd, twice, single[1], "val"), name)[0] for name in NAMES[2:5]) >= 0.9
    )
    assert Predictor(twice).record["targets"]["two"] == ["sensitivity", 0.9, 0.95]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--sensitivity 90", "out of range"),
        ("--sensitivity high", "has no number"),
        ("--sensitivity tow=0.9", "Did you mean two"),
        ("--sensitivity 0.9 --specificity 0.9", "cannot set both"),
        ("--shares two=0.6 --shares four=0.6", "add up to 1.2"),
        ("--split train", "too sure of its training images"),
        ("--out nowhere/new.pt", "a folder that exists"),
    ],
)
def test_a_mistake_gets_a_line_and_writes_nothing(single, calibrated, options, words):
    file, outcome = calibrated(single, *options.split())
    assert (outcome.status, words in outcome.err, file.exists()) == (2, True, False), outcome.err


def test_the_runs_own_model_is_never_overwritten(single, calibrated):
    assert "would be overwritten" in calibrated(single, "--out", single[0] / "model.pt")[1].err


def test_training_images_are_known_by_their_content(single, calibrated, tmp_path):
    rows = [r for r in csv.reader(single[1].read_text("utf-8").splitlines()) if r[2] == "train"]
    table = write_table(
        tmp_path / "t.csv", ["path", "label"], *[[single[1].parent / r[0], r[1]] for r in rows]
    )
    assert "leaves 0 images to calibrate on" in calibrated((single[0], table))[1].err


@pytest.mark.parametrize("rate", [0.01, 0.2])
def test_known_images_are_marked_at_the_stated_rate(rate):
    def drawn(count):
        classes = torch.randint(3, (count,))
        return torch.randn(count, 20) * torch.arange(20) + 50 * torch.eye(20)[classes], classes

    novelty = Novelty.cross_fitted(*drawn(4000), torch.arange(4000))
    marked = (novelty.typicality(drawn(10_000)[0]) <= rate).double().mean()
    assert marked == pytest.approx(rate, rel=0.35)
    # A small step along the direction in which known images never vary.
    assert (novelty.typicality(drawn(50)[0] + 150 * torch.eye(20)[3]) <= rate).all()


def test_photographs_are_none_of_these_digits(single, calibrated, capfd, tmp_path):
    file, _ = calibrated(single)
    rows = answers(capfd, file, single[1], "test", "--unknown", "0.05")
    assert list(rows[0])[-3:] == ["is_unknown", "typicality", "true_label"]
    assert 0.01 < np.mean([row["is_unknown"] == "yes" for row in rows]) < 0.1
    assert list(answers(capfd, file, single[1], "test")[0])[-2] != "typicality"
    strangers = Predictor(file, unknown=0.05).predict([photograph(n) for n in range(20)])
    assert [answer.is_unknown for answer in strangers] == [True] * 20


def test_marking_unknown_images_needs_a_calibration_of_enough_images(single, calibrated):
    with pytest.raises(UserError, match="rcl calibrate"):
        Predictor(single[0], unknown=0.05)
    with pytest.raises(UserError, match="at least 999"):
        Predictor(calibrated(single)[0], unknown=0.001)


def test_pil_images_and_arrays_get_their_files_answers(single, tmp_path, monkeypatch):
    loads, load = [], torch.load
    monkeypatch.setattr(torch, "load", lambda *a, **k: loads.append(a) or load(*a, **k))
    predictor, picture = Predictor(single[0]), photograph(1, (30, 20))
    deep = 257 * np.asarray(picture)[..., 0].astype(np.uint16)
    for image, array in ((picture, np.asarray(picture)), (Image.fromarray(deep), deep)):
        image.save(file := tmp_path / "image.png")
        batch = np.atleast_3d(array)[None].repeat(2, 0)
        first, *others = predictor.predict(file, image, Image.open(file), array, batch, [array])
        assert np.allclose([each.logits for each in others], [first.logits] * 6, atol=1e-5)
        assert {each.path for each in others} == {IN_MEMORY}
    assert (len(loads), first.classes[0] in NAMES) == (1, True)


@pytest.mark.parametrize(
    "array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros(0), None]
)
def test_an_array_that_is_no_image_is_refused(single, array):
    with pytest.raises(UserError, match="is no image"):
        list(Predictor(single[0]).predict(array))


@pytest.mark.parametrize(("images", "confidence"), [(29, 0.95), (120, 0.95), (120, 0.6)])
def test_the_true_sensitivity_meets_its_target_as_often_as_stated(images, confidence):
    target = Target("sensitivity", 0.9, confidence)
    samples = torch.rand(1000, images)
    met = np.mean([1 - target.threshold(own, own) >= 0.9 for own in samples])
    assert confidence - 0.02 <= met < confidence + 0.2
    assert Target("sensitivity", 0.9).images_needed == 29  # 0.9 ** 29 is 0.047


def val_rows(trained, keep):
    rows = csv.reader(trained[1].read_text("utf-8").splitlines())
    return [
        [trained[1].parent / row[0], row[1]] for row in rows if row[2] == "val" and keep(row[1])
    ]


def test_a_class_that_the_images_lack_keeps_its_answers(single, calibrated, capfd, tmp_path):
    rows = val_rows(single, lambda label: label != "four")
    rows = [row for number, row in enumerate(rows) if row[1] != "two" or number % 8 == 0]
    file, _ = calibrated((single[0], write_table(tmp_path / "t.csv", ["path", "label"], *rows)))
    before, after = (answers(capfd, model, single[1], "test") for model in (single[0], file))
    assert [row["prediction"] == "four" for row in before] == [
        r["prediction"] == "four" for r in after
    ]


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_a_sensitivity_outlasts_images_that_cannot_renew_it(
    kind, request, calibrated, capfd, tmp_path
):
    trained = request.getfixturevalue(kind)
    first, _ = calibrated(trained, "--sensitivity", "five=0.95", name="first.pt")
    table = write_table(tmp_path / "t.csv", ["path", "label"], *val_rows(trained, bool)[::4])
    second, outcome = calibrated((first, table))
    assert "five (as it was)" in outcome.out
    assert rates(answers(capfd, second, trained[1], "val"), "five")[0] >= 0.95


def test_training_patients_and_resaved_pictures_are_not_calibrated_on(
    command, calibrated, tmp_path
):
    rows = [(f"{n}.png", "ab"[n % 2], f"P{n}", "train" if n < 8 else "test") for n in range(10)]
    for number in range(30):
        photograph(number).save(f"{number}.png")
    write_table("t.csv", ("path", "label", "patient", "split"), *rows)
    command("dataset=table", "dataset.path=t.csv", *TINY, "dataset.image_size=32")
    photograph(0).save("again.jpg"), photograph(29).save("twice.jpg")
    new = [(f"{n}.png", "ab"[n % 2], "P1" if n < 13 else f"Q{n}") for n in range(10, 30)]
    new += [("again.jpg", "a", "R"), ("twice.jpg", "b", "S")]
    table = write_table("new.csv", ("path", "label", "patient"), *new)
    outcome = calibrated((next((tmp_path / "outputs").iterdir()), table))[1]
    assert "Calibrated on 17 images" in outcome.out


@pytest.mark.parametrize("images", [60, 200])
def test_few_images_of_many_features_give_the_stated_rate_of_unknowns(images):
    spreads, centres = torch.arange(1, 1537) ** -0.5, torch.randn(10, 1536) / 20

    def drawn(count):
        classes = torch.arange(count) % 10
        return centres[classes] + torch.randn(count, 1536) * spreads, classes

    groups, new = torch.arange(images) // 10, drawn(500)[0]
    fits = [Novelty.cross_fitted(*drawn(images), groups) for _ in range(20)]
    marked = np.mean([(fit.typicality(new) <= 0.05).double().mean() for fit in fits])
    assert marked == pytest.approx(0.05, abs=0.015)


def test_a_screened_answer_keeps_its_verdict(single, calibrated):
    (answer,) = Predictor(calibrated(single)[0], unknown=0.05).predict(photograph(0))
    for kept in (answer, answer._replace(classes=()), pickle.loads(pickle.dumps(answer))):
        assert list(kept._asdict().items())[-2:] == [
            ("is_unknown", True),
            ("typicality", answer.typicality),
        ]


def test_only_its_own_unedited_file_of_this_model_is_replaced(single, multi, calibrated):
    file, _ = calibrated(single)
    assert calibrated(single, "--sensitivity", "0.9")[1].status == 0
    assert calibrated((file, single[1]))[1].status == 0
    assert calibrated(multi)[1].status == 2
    torch.save(torch.load(file) | {"note": "mine"}, file)
    edited = file.read_bytes()
    assert calibrated(single)[1].status == 2
    assert file.read_bytes() == edited
