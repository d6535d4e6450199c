"""A kept model's review, and labelling on its page in a real browser."""

import csv
import shutil
from pathlib import Path

import pytest
from digit_files import NAMES, write_digit
from kept import TINY, fit_of, name_of, rows_of, table

from rcl.classifier.kept import KeptModel
from rcl.classifier.marks import names_in
from rcl.prediction.predictor import Predictor
from rcl.reviewing.of_kept import KeptReviewer

ROWS = rows_of(0, 1, 4, count=60)
WRONG = ROWS[5:60:20]


def review(rcl, *, multi_label=False):
    labels = {row: "four" if row in WRONG else name_of(row) for row in ROWS}
    if multi_label:
        labels = {row: name + "|even" * (name != NAMES[1]) for row, name in labels.items()}
    rcl("learn", "m", table("a.csv", labels, group=lambda row: row // 2), *TINY)
    for row in rows_of(0, 7, start=55, count=10):
        write_digit("pool", row)
    rcl("review", "m", "pool", "--out", "review")


def listed(name):
    with Path("review", name).open(newline="", encoding="utf-8") as file:
        return [int(Path(row["path"]).stem) for row in csv.DictReader(file)]


def labels_of(row):
    contents, _, files = KeptModel("m").refitted()
    roster = contents.roster
    (marks,) = [
        x.marks
        for d, x in zip(roster.digests, roster.labels, strict=True)
        if Path(files.path(d)).stem == str(row)
    ]
    return [names_in(bits, roster.class_ids) for bits in marks]


def test_the_lists_come_from_the_ledger(rcl):
    review(rcl)
    assert {*listed("suspect_labels.csv")[:3]} == {*WRONG}
    hits, images = fit_of("m").held_out.counts[:, :2].sum(0).tolist()
    assert len(listed("mistakes.csv")) == images - hits
    assert sorted(listed("to_label.csv")) == sorted({*rows_of(0, 7, start=55, count=10)} - {*ROWS})

    found = KeptReviewer(Predictor("m")).run()
    for suspect in found.suspects[:3]:
        near = found.neighbours[suspect.picture.path]
        groups = {int(Path(each.picture.path).stem) // 2 for each in (*near, suspect)}
        assert (len(near), near[0].label) == (3, (NAMES[0],))
        assert len(groups) > len({int(Path(each.picture.path).stem) // 2 for each in near})
    shutil.rmtree("images")
    rcl("review", "m", "--out", "later")
    assert "File not found" in Path("later/index.html").read_text("utf-8")


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r)
        )
        yield page
    assert faults == []


def saved(page, action):
    with page.expect_download() as download:
        action()
    download.value.save_as(file := Path("downloads", download.value.suggested_filename))
    return file


@pytest.mark.slow
def test_keys_and_clicks_label_and_a_reload_loses_nothing(rcl, page):
    review(rcl)
    suspects, new = listed("suspect_labels.csv"), listed("to_label.csv")
    page.goto(Path("review/index.html").absolute().as_uri())
    for key in ("ArrowRight", "Enter", "1", "2", "ArrowLeft", "Delete"):
        page.keyboard.press(key)
    page.locator("#near button").first.click()
    page.locator("#to-label ~ .cards figure").first.click()
    page.keyboard.type('se;ven, "7"\n')
    page.keyboard.type("FOUR\n")
    for key in ("o", "n", "Tab", "Enter"):
        page.keyboard.press(key)
    page.locator("#choices button", has_text="ven").click()
    page.locator("#accept").click()
    page.locator("#to-label ~ .cards figure.done").last.click()
    page.locator("#undo").click()
    page.reload()
    assert page.inner_text("#status") == "7 labelled, 7 not saved."
    file = saved(page, lambda: page.keyboard.press("Control+s"))
    assert page.inner_text("#next-step") == f"Now run rcl learn m {file.name}"

    assert "Added 4 images, corrected 3 images." in rcl("learn", "m", file)
    assert [labels_of(row)[0] for row in suspects[:3]] == [[NAMES[0]]] * 3
    assert [labels_of(row)[0][0] for row in new[:4]] == [
        'se;ven, "7"',
        "four",
        "=one",
        'se;ven, "7"',
    ]

    page.locator("#to-label ~ .cards figure").last.click()
    page.keyboard.press("1")
    rcl("review", "m", "pool", "--out", "review")
    page.reload()
    assert page.inner_text("#status") == "1 labelled, 1 not saved."


@pytest.mark.slow
def test_multi_label_images_change_only_the_classes_that_are_touched(rcl, page):
    review(rcl, multi_label=True)
    rcl("learn", "m", table("hidden.csv", dict.fromkeys(rows_of(9), "nine")))
    rcl("review", "m", "pool", "--out", "review")
    page.goto(Path("review/index.html").absolute().as_uri())
    page.locator(f"figure[title$='/{WRONG[0]}.png']").first.click()
    for name in ("four", "zero"):
        page.locator("#choices button", has_text=name).click()
    page.locator("#to-label ~ .cards figure").first.click()
    page.keyboard.type("path\n")
    rcl("learn", "m", saved(page, lambda: page.click("#save")))
    assert labels_of(WRONG[0]) == [[NAMES[0], "even"], [NAMES[0], "=one", "even", "four"]]
    positive, known = labels_of(listed("to_label.csv")[0])
    assert "path" in positive
    assert known == sorted(fit_of("m").class_names)
