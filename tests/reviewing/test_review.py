import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from digit_files import DIGITS, NAMES, digit_run, write_digit
from pictures import TINY, photograph, write_table
from PIL import Image
from sklearn.metrics import confusion_matrix
from toys import outcome_of, results

from rcl import review
from rcl.prediction.predictor import Predictor
from rcl.reviewing.of_run import RunReviewer
from rcl.reviewing.suspects import single_label_doubts

WRONG = [row for row in range(0, 1797, 3) if DIGITS.target[row] < 5][5::40]  # training images


@pytest.fixture(scope="module", params=[False, True], ids=["single", "multi"])
def reviewed(request, tmp_path_factory):
    """With a pool of known digits, of the rare one, and of sevens, which the run never met."""
    root = tmp_path_factory.mktemp("digits")
    run, _ = digit_run(root, "strategy=bda", multi_label=request.param, wrong=WRONG)
    rare_and_new = np.flatnonzero(np.isin(DIGITS.target, [5, 7]))[200:240]
    for row in (*rare_and_new, *np.flatnonzero(DIGITS.target < 4)[:300]):
        file = write_digit(root / "pool", row)
        Image.fromarray(np.array(Image.open(file)) + 9).save(file)  # or it is known as labelled
    assert (
        review.main([str(run), str(root / "pool"), "--out", str(root / "review"), "--count", "30"])
        == 0
    )
    return root


def rows_of(file):
    with Path(file).open(newline="", encoding="utf-8") as opened:
        rows = list(csv.DictReader(opened))
    assert next(iter(rows[0])) == "path"
    return rows


def digits_of(rows):
    return [DIGITS.target[int(Path(row["path"]).stem)] for row in rows]


def test_the_mistakes_are_the_scored_ones_and_the_surest_comes_first(reviewed):
    rows, predictor = rows_of(reviewed / "review" / "mistakes.csv"), Predictor(reviewed / "run")
    expected = set()
    for line in rows_of(reviewed / "labels.csv"):
        if line["split"] == "test":
            (answer,), truth = (
                predictor.predict(reviewed / line["path"]),
                {*line["label"].split("|")},
            )
            wrong = (
                truth ^ {*answer.classes} if predictor.multi_label else truth - {*answer.classes}
            )
            expected |= {(str(answer.path), name) for name in wrong}
    assert {(row["path"], row["class"].removeprefix("'")) for row in rows} == expected
    confidences = [float(row["confidence"]) for row in rows]
    assert confidences == sorted(confidences, reverse=True)
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]


def test_wrong_training_labels_head_the_suspects(reviewed):
    rows = rows_of(reviewed / "review" / "suspect_labels.csv")[: 2 * len(WRONG)]
    found = [row for row in rows if int(Path(row["path"]).stem) in WRONG]
    assert len(found) >= len(WRONG) - 1
    assert all(row["suggested"] != row["label"] for row in rows)


def test_rare_and_unknown_classes_head_the_list_to_label(reviewed):
    rows = rows_of(reviewed / "review" / "to_label.csv")
    # They are under an eighth of the pool.
    assert len(rows) == 30
    assert np.isin(digits_of(rows), [5, 7]).mean() >= 0.5
    assert {5, 7} <= {*digits_of(rows)}


def test_the_list_goes_into_continue_from_when_partly_filled_in(reviewed, command, capfd):
    rows, file = rows_of(reviewed / "review" / "to_label.csv"), Path("review/to_label.csv")
    shutil.copytree(reviewed / "review", "review")
    continuing = ("dataset=table", f"dataset.path={file}", f"continue_from={reviewed / 'run'}")
    assert "has no label yet" in command(*continuing).err
    for row, digit in zip(rows[:20], digits_of(rows), strict=False):
        row["label"] = NAMES[digit]
    write_table(file, list(rows[0]), *(row.values() for row in rows))
    outcome = command(*continuing)
    assert (outcome.status, "Read 20 images" in outcome.out) == (0, True), outcome.err
    assert "seven" in results()[0]["stream"]["tasks"][-1]["classes"]

    filled = file.read_bytes()
    again = outcome_of(review, capfd, reviewed / "run", "--out", "review")
    assert (again.status, "has been edited" in again.err, file.read_bytes()) == (2, True, filled)


@pytest.mark.slow
def test_the_page_works_in_a_browser_and_names_stay_text(reviewed):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        fetched, errors = [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((reviewed / "review" / "index.html").as_uri())
        first = page.locator("img").first
        assert first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 224
        page.fill("#filter", "<B>")
        assert page.locator("details:visible summary b").all_inner_texts() == ["<b>zero</b>"]
    assert (errors, len([url for url in fetched if not url.startswith("data:")])) == ([], 1)


def test_a_built_in_data_set_is_reviewed_by_its_ids(command, capfd):
    command("strategy=er", "epochs=1", "backbone.width=8")
    (run,) = Path("outputs").iterdir()
    outcome = outcome_of(review, capfd, run, "--out", "review", "--features", "own")
    assert "has trained on these labels" in outcome.out
    assert rows_of("review/mistakes.csv")[0]["path"].startswith("digits_lt#")
    assert "File not found" not in Path("review/index.html").read_text()

    saved = np.load(run / "predictions.npz")
    matrix = confusion_matrix(saved["truth"].argmax(1), saved["logits"].argmax(1))
    np.fill_diagonal(matrix, 0)
    reviewer = RunReviewer(Predictor(run))
    reviewer.find_mistakes()
    for each in reviewer.review.classes:
        row = matrix[int(each.name)]
        assert (each.missed, each.false_alarms) == (row.sum(), matrix[:, int(each.name)].sum())
        assert all(row[int(name)] == count for name, count in each.confusions)


def test_a_record_chooses_no_code_and_lost_images_cost_only_their_part(reviewed, tmp_path, capfd):
    run = shutil.copytree(reviewed / "run", tmp_path / "run")
    for name, old, new in (
        ("result.json", "rcl.data.own.stream.table", "os.system"),
        ("images.json", "images/", "gone/"),
    ):
        (run / name).write_text((run / name).read_text("utf-8").replace(old, new), "utf-8")
    assert "Not judged, as gone" in outcome_of(review, capfd, run, "--out", tmp_path / "review").out
    (run / "sketches.npz").unlink()
    outcome = outcome_of(review, capfd, run, "--out", tmp_path / "review")
    assert (outcome.status, "not judged. Its reader is 'os.system'" in outcome.out) == (0, True)
    assert "File not found" in (tmp_path / "review" / "index.html").read_text("utf-8")


def test_doubt_follows_bayes_rule_and_spares_a_class_that_cannot_be_judged():
    positive = torch.tensor([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]).bool()
    logits = torch.tensor([[0.1, 0.8, 0.1]] * 3 + [[0.5, 0.5, torch.nan]]).log()
    doubts, likeliest = single_label_doubts(logits, positive)
    wrong, right = 0.02 / 2 * (0.8 + 0.1), 0.98 * 2 * 0.1
    assert (doubts[0], doubts[3], likeliest[0]) == pytest.approx((wrong / (wrong + right), 0, 1))


def test_a_review_knows_every_increment_and_counts_a_picture_once(command, capfd):
    def write(folder, numbers, suffix="png"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            photograph(number).save(f"{folder}/{number}.{suffix}")

    write("first/a", range(5)), write("first/b", range(5, 10))
    write("second/c", range(10, 15)), write("third/b", [15, 16]), write("third/c", [15], "jpg")
    arguments = [*TINY, "dataset.image_size=32"]
    for name in ("first", "second", "third"):
        assert (
            command("dataset=folder", f"dataset.path={name}", f"out={name}_run", *arguments).status
            == 0
        )
        (run,) = Path(f"{name}_run").iterdir()
        arguments = [f"continue_from={run}", "dataset.test_share=0"]
    write("pool", [0, 12, 16, 50, 51], "jpg"), write("pool", [50], "webp")
    outcome = outcome_of(review, capfd, run, "pool", "--out", "review")
    assert "Judging 16 training images" in outcome.out
    assert sorted(Path(row["path"]).stem for row in rows_of("review/to_label.csv")) == ["50", "51"]


def test_labels_that_their_tasks_show_in_part_are_not_all_doubted(tmp_path):
    tasks = "dataset.tasks=[[even,five],[two,four],['<b>zero</b>','=one','thrée']]"
    run, _ = digit_run(tmp_path, "strategy=bda", tasks, multi_label=True)
    reviewer = RunReviewer(Predictor(run))
    reviewer.find_suspects()
    doubted = [suspect for suspect in reviewer.review.suspects if suspect.doubt > 0.5]
    assert len(doubted) <= 0.01 * reviewer.review.judged_images
