import csv
import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import SIDE, photograph, pixels_of, write_table
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score
from toys import Outcome, experiment, train

from rcl.base.errors import UserError
from rcl.data.own.stream import table
from rcl.models.backbones import BackboneSpec
from rcl.predict import main, predict
from rcl.prediction.predictor import Predictor
from rcl.prediction.scorecard import Scorecard

NAMES = ["007", "=1+1", "é"]


def trained(root, multi_label):
    """On wide pictures, with some wrong labels. Returns the run's folder and the table's rows."""
    rows = []
    for number in range(60):
        image = Image.fromarray(pixels_of(NAMES[number % 3], number)).resize((20, SIDE))
        image.save(root / f"{number:02}.png")
        shown = (number + (number % 7 == 0)) % 3
        marks = ["" if number % 5 == k else int(shown == k) for k in range(3)]
        cells = marks if multi_label else [NAMES[shown]]
        rows.append([f"{number:02}.png", "test" if number >= 36 else "train", *cells])
    file = write_table(
        root / "t.csv", ["path", "split", *(NAMES if multi_label else ["label"])], *rows
    )
    stream = table(path=file, image_size=SIDE, fit="pad", val_share=0.3)
    settings = {"epochs": 20, "batch_size": 16, "lr": 0.02, "augmentation": "none"}
    train(experiment("er", multi_label, stream=stream, **settings), root / ".run")
    return root / ".run", rows


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("single"), multi_label=False)


@pytest.fixture(scope="module")
def multi(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("multi"), multi_label=True)


@pytest.fixture
def answer(capfd):
    return lambda *arguments: Outcome(main([*map(str, arguments)]), *capfd.readouterr())


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_answers_equal_the_stored_predictions(kind, request):
    run, _ = request.getfixturevalue(kind)
    stored = np.load(run / "predictions.npz")
    files = {row[0]: row[1] for row in json.loads((run / "images.json").read_bytes())["images"]}
    paths = [run.parent / files[number] for number in stored["ids"].tolist()]
    logits = torch.from_numpy(stored["logits"])
    expected = logits.softmax(1) if kind == "single" else logits.sigmoid()
    thresholds = torch.load(run / "model.pt")["weights"]["thresholds"]
    chosen = expected == expected.amax(1, True) if kind == "single" else expected >= thresholds
    answers = list(predict(run, *paths))
    assert np.allclose([a.logits for a in answers], logits, rtol=0, atol=1e-5)
    assert [[name in a.classes for name in NAMES] for a in answers] == chosen.tolist()
    one_by_one = [[*a.scores.values()] for a in predict(run, *paths, batch_size=1)]
    assert np.allclose(one_by_one, expected, atol=1e-5)


def test_stdout_is_csv_that_stays_text_and_a_broken_file_costs_one_row(single, answer, tmp_path):
    run, _ = single
    shutil.copy(run / "model.pt", tmp_path)
    (tmp_path / "in/deep").mkdir(parents=True)
    surest = max(predict(run, run.parent), key=lambda answer: answer.scores["=1+1"])
    shutil.copy(surest.path, tmp_path / "in/deep/a, b.PNG")
    for name in ("in/broken.jpg", "in/._x.png", "in/notes.txt"):
        (tmp_path / name).write_text("no image")
    status, out, err = answer(tmp_path / "model.pt", tmp_path / "in")
    header, row = csv.reader(io.StringIO(out))
    assert header == ["path", "prediction", "007", "'=1+1", "é"]
    assert row[:2] == [str(tmp_path / "in/deep/a, b.PNG"), "'=1+1"]
    assert sum(map(float, row[2:])) == pytest.approx(1)
    assert (status, "broken.jpg" in err, "1 .txt" in err, len(err.splitlines())) == (
        2,
        True,
        True,
        3,
    )


def test_what_is_left_out_or_unreadable_is_told_once(single, answer, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "phone.avif")
    for number in range(100):
        (tmp_path / f"{number}.cr2").touch()
        (tmp_path / f"\x1b[2J{number}.png").touch()
    status, out, err = answer(single[0], tmp_path)
    assert (status, "phone.avif" in out, "\x1b" in err, err.count("\n")) == (2, True, False, 8)
    assert ("95 more files" in err, "100 .cr2" in err) == (True, True)


def test_labels_with_only_negatives_give_specificity(multi, answer, tmp_path):
    files = [multi[0].parent / row[0] for row in multi[1][36:]]
    labels = write_table(
        tmp_path / "t.csv", ("path", "labels"), *((f, "No Finding") for f in files)
    )
    status, out, err = answer(multi[0], "--labels", labels)
    answers = [row[1].lstrip("'").split("|") for row in csv.reader(io.StringIO(out))][1:]
    rates = [np.mean([name not in chosen for chosen in answers]) for name in NAMES]
    assert [line.split()[-1] for line in err.splitlines()[1:4]] == [f"{r:.4f}" for r in rates]
    assert (status, f"Mean specificity {np.mean(rates):.4f}" in err) == (0, True)


def test_training_pictures_are_known_in_another_format(single, answer, tmp_path):
    run, rows = single
    splits = {row[1]: row[3] for row in json.loads((run / "images.json").read_bytes())["images"]}
    for file, _, name in rows:
        (tmp_path / name).mkdir(exist_ok=True)
        Image.open(run.parent / file).save(tmp_path / name / f"{file}.bmp")
    trained_on = [*splits.values()].count("train")
    assert f"their groups: {trained_on} images" in answer(run, "--labels", tmp_path).err


def test_single_label_scores_equal_scikit_learns(single, answer):
    run, rows = single
    status, out, err = answer(run, "--labels", run.parent / "t.csv", "--split", "test")
    answers = [row[1].lstrip("'") for row in csv.reader(io.StringIO(out))][1:]
    truth = [row[2] for row in rows[36:]]
    assert (status, "Warning" in err, truth == answers) == (0, False, False)
    assert f"Balanced accuracy {balanced_accuracy_score(truth, answers):.4f} on 24 images" in err
    precisions, recalls = (f(truth, answers, average=None) for f in (precision_score, recall_score))
    for line, *scores in zip(err.splitlines()[1:4], precisions, recalls, strict=True):
        assert line.split()[2:4] == [f"{score:.4f}" for score in scores]
    stored = json.loads((run / "result.json").read_bytes())["summary"]["class_il"]
    assert stored == pytest.approx(balanced_accuracy_score(truth, answers))


def test_multi_label_scores_skip_unknown_cells_and_training_images(multi):
    run, rows = multi
    predictor = Predictor(run)
    card, answers = Scorecard(predictor, run.parent / "t.csv"), list(predictor.predict(run.parent))
    for prediction in answers:
        card.count(prediction)
    splits = {row[1]: row[3] for row in json.loads((run / "images.json").read_bytes())["images"]}
    held_out = [pair for pair in zip(rows, answers, strict=True) if splits[pair[0][0]] != "train"]
    balanced = []
    for place, name in enumerate(NAMES, start=2):
        pairs = [(r[place], name in a.classes) for r, a in held_out]
        known = [*zip(*(pair for pair in pairs if pair[0] != ""), strict=True)]
        expected = (precision_score(*known), recall_score(*known))
        assert card.per_class()[name][1:3] == pytest.approx(expected)
        balanced.append(balanced_accuracy_score(*known))
    assert card.balanced_accuracy == pytest.approx(np.mean(balanced))
    assert "Not scored, as the run trained on" in card.lines()[-2]
    assert "validation images" in card.lines()[-1]


def test_files_are_taken_a_batch_at_a_time(single):
    run, taken = single[0], count()
    endless = (run.parent / "00.png" for _ in taken)
    assert len([*islice(Predictor(run, batch_size=4).predict_files(endless), 6)]) == 6
    assert next(taken) == 8


def test_a_class_that_no_task_trained_is_never_the_answer(single, tmp_path):
    run = Path(shutil.copytree(single[0], tmp_path / "run"))
    model = torch.load(run / "model.pt")
    model["scored_with"]["trained"].remove("=1+1")
    torch.save(model, run / "model.pt")
    assert {a.classes for a in predict(run, single[0].parent)} == {("007",), ("é",)}


def test_nothing_in_a_run_folder_is_executed(single, tmp_path, monkeypatch):
    run, mark = Path(shutil.copytree(single[0], tmp_path / "run")), tmp_path / "executed"
    monkeypatch.syspath_prepend(run)
    (run / "planted.py").write_text(f"open({str(mark)!r}, 'w')")
    for file in (run / "config.yaml", run / "result.json"):
        assert "rcl.strategies.er" in file.read_text()
        file.write_text(file.read_text().replace("rcl.strategies.er", "planted"))
    assert len([*predict(run, single[0].parent / "00.png")]) == 1

    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(mark),)

    torch.save(torch.load(run / "model.pt") | {"head": Planted()}, run / "model.pt")
    with pytest.raises(UserError, match="Cannot read"):
        predict(run, single[0].parent)
    assert not mark.exists()


def test_mistakes_are_told_in_a_line(single, answer, tmp_path):
    run = single[0]
    labels = write_table(tmp_path / "t.csv", ("scan", "label"), ("a.png", "owl"))
    for arguments, cause in [
        ([run], "Give the images"),
        ([run, tmp_path / "nowhere"], "does not exist"),
        ([tmp_path, tmp_path], "holds no model.pt"),
        ([run, tmp_path], "No image is in"),
        ([run, "--labels", labels], "--table image_column"),
        ([run, "--labels", labels, "--table", "image_column=scan"], "none of the model's classes"),
    ]:
        status, _, err = answer(*arguments)
        assert (status, cause in err, err.count("\n")) == (2, True, 1)


@pytest.mark.parametrize(
    ("place", "remedy"),
    [
        ("torch.load", "Close other programs"),
        ("rcl.models.network.Network.load_state_dict", "Close other programs"),
        ("rcl.models.network.Network.score", "Lower --batch-size from 64"),
    ],
)
def test_a_lack_of_memory_is_not_blamed_on_the_model(single, monkeypatch, capfd, place, remedy):
    monkeypatch.setattr(place, lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    assert main([str(single[0]), str(single[0].parent / "00.png")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("Out of memory. ")
    assert remedy in line


def test_threads_may_share_a_predictor(tmp_path):
    backbone = BackboneSpec("timm", model="test_vit", input_size=32)
    train(replace(experiment("bda"), backbone=backbone), tmp_path)
    predictor, images = Predictor(tmp_path), [photograph(number) for number in range(40)]

    def logits(image):
        return next(predictor.predict(image)).logits

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(logits, images)] == [*map(logits, images)]
