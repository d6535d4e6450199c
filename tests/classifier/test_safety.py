"""Forgetting down to the bytes, and what a kill, a full disk and a second command leave."""

import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from digit_files import write_digit
from kept import TINY, all_bytes, assert_same, fit_of, rows_of, table
from pictures import write_classes, write_table
from PIL import Image

from rcl.base.files import file_digest
from rcl.classifier.kept import KeptModel
from rcl.classifier.ledger import Ledger
from rcl.features.frozen import FrozenFeatures

FIXTURES = Path(__file__).parents[1] / "fixtures"


def query(file, text):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(text).fetchall()


def cached_features():
    files = Path("cache/features").glob("*/*.sqlite")
    return {row for file in files for (row,) in query(file, "SELECT row FROM features")}


def test_a_forgotten_image_leaves_every_version_and_every_cache(rcl):
    rows, others = rows_of(0, 1, 2), rows_of(0, 1, 2)[1:]
    secret = Path("Jane-Roe.png").absolute()
    shutil.copy(write_digit(".", rows[0]), secret)

    def work(model, *more):
        labels = table("all.csv", others, patient=lambda row: row)
        with labels.open("a") as file:
            file.writelines(more)
        rcl("learn", model, labels, *TINY)
        rcl("learn", model, table("fix.csv", {others[0]: "two"}))
        rcl("learn", model, "--image-size", 16)
        small = ("dataset.image_size=12", "backbone=convnet", "dataset.test_share=0.1")
        rcl("run", "dataset=table", f"dataset.path={labels}", *small, f"out={model}_run")

    work("without")
    before = cached_features()
    work("m", f"{secret},two,patient-4711\n")
    ledger, digest = Path("m/ledger.sqlite"), file_digest(secret)
    own = f"SELECT row, likeness FROM features JOIN embeddings USING (id) WHERE digest = '{digest}'"
    traces = [part for row in query(ledger, own) for part in row]
    traces += [
        b"Jane-Roe",
        b"patient-4711",
        digest.encode(),
        *(row[len(row) // 2 :][:400] for row in cached_features() - before),
    ]
    traces.append(Image.open(secret).convert("RGB").resize((12, 12), Image.BILINEAR).tobytes())
    traces += [fit_of(f"m@{number}").weight[0].numpy().tobytes() for number in (1, 2, 3)]
    assert len(traces) >= 14
    assert [trace for trace in traces if trace not in all_bytes("m", "cache")] == []

    assert "Forgot 1 image." in rcl("forget", "m", secret)
    stored = all_bytes("m", "cache")
    assert [trace for trace in traces if trace in stored] == []
    assert before <= cached_features()
    for number in (1, 2, 3):
        assert_same(f"m@{number}", f"without@{number}")


def test_what_to_forget_may_be_deleted_already_or_listed(rcl):
    write_classes("photos", {"cat": 6, "dog": 6, "fox": 3, "owl": 2})
    rcl("learn", "m", "photos", *TINY)
    shutil.rmtree("photos/fox")
    Path("photos/cat/0.png").unlink()
    assert "Forgot 4 images." in rcl("forget", "m", "photos/fox", "photos/cat/0.png")
    assert "Forgot 1 image." in rcl(
        "forget", "m", write_table("t.csv", ["path"], ["photos/dog/0.png"])
    )
    assert "Forgot 1 class, forgot 2 images." in rcl("forget", "m", "--class", "owl")
    assert (fit_of("m@1").class_names, fit_of("m@1").sizes) == (["cat", "dog"], [5, 5])
    assert b"owl" not in b"".join(
        name.encode() for (name,) in query("m/ledger.sqlite", "SELECT name FROM classes")
    )
    assert "none of these images" in rcl.refusal("forget", "m", "photos/fox")
    assert "Did you mean cat?" in rcl.refusal("forget", "m", "--class", "cats")
    assert "is empty" in rcl.refusal("forget", "m", "")
    rcl("forget", "m", "--source", "photos")
    assert "has no class" in rcl.refusal("predict", "m", "photos")
    rcl("learn", "m", "photos")
    assert fit_of("m").sizes == [5, 6, 2]


def test_a_multi_label_class_goes_and_its_images_stay(rcl):
    rows = rows_of(0, 1)
    rcl("learn", "m", table("a.csv", {r: "a|b" if r in rows[:30] else "c" for r in rows}), *TINY)
    rcl("forget", "m", "--class", "b")
    without = table("b.csv", {row: "a" if row in rows[:30] else "c" for row in rows})
    rcl("learn", "once", without, *TINY, "--table", "label_type=multi_label")
    assert_same("m@1", "once")


def test_what_is_no_model_is_never_touched(rcl):
    write_classes("photos", {"cat": 2, "dog": 2})
    Path("other").mkdir()
    query("other/ledger.sqlite", "CREATE TABLE accounts (owner)")
    Path("text").mkdir()
    Path("text/ledger.sqlite").write_text("my own notes " * 100)
    before = sorted(Path().rglob("*")), all_bytes(".")
    for folder in ("photos", "photos/cat/0.png", "other", "text"):
        for name, *rest in (
            ("learn", "photos"),
            ("forget", "photos"),
            ("rename", "a", "b"),
            ("history",),
        ):
            assert folder in rcl.refusal(name, folder, *rest)
    rcl.refusal("forget", "absent", "photos")
    assert (sorted(Path().rglob("*")), all_bytes(".")) == before


def test_a_first_lesson_that_fails_leaves_no_folder_and_names_every_bad_file(rcl):
    write_classes("photos", {"cat": 2, "dog": 2})
    for name in ("one", "two"):
        Path(f"photos/dog/{name}.png").write_text(name)
    error = rcl.refusal("learn", "m", "photos", *TINY)
    assert "one.png" in error
    assert "two.png" in error
    assert "--backbone nosuchnet is not a timm model" in rcl.refusal(
        "learn", "m", "photos", "--backbone", "nosuchnet"
    )
    assert not Path("m").exists()


def test_an_interrupted_lesson_keeps_the_version_and_its_embedding(rcl, monkeypatch):
    rcl("learn", "m", table("a.csv", rows_of(0, 1)), *TINY)
    before, store, calls = all_bytes("m"), FrozenFeatures._store, []

    def stopping(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return store(*arguments)

    monkeypatch.setattr(FrozenFeatures, "_store", stopping)
    assert rcl.attempt("learn", "m", table("b.csv", rows_of(2, count=64))).status == 130
    assert all_bytes("m") == before
    rcl("learn", "m", "b.csv")
    assert len(calls) == 5  # four batches, of which one was begun twice


def test_a_full_disk_leaves_the_last_version(rcl):
    rcl("learn", "m", table("a.csv", rows_of(0, 1)), *TINY)
    more, before = table("b.csv", rows_of(2, 3, 4, 5, count=170)), all_bytes("m")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        error = rcl.refusal("learn", "m", more)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "the last whole version is intact" in error
    assert (KeptModel("m").version.number, all_bytes("m")) == (1, before)
    assert "Added 680 images." in rcl("learn", "m", more)


KILLING = """
import os, signal, sys
from rcl.__main__ import main
from rcl.classifier import database, learning, forgetting
import timm

database.UNSPILLED_PAGES, connect = 1, database.connect
statements = []

def traced(file):
    connection = connect(file)
    connection.execute("PRAGMA cache_size=1")  # so that the file itself is half written
    connection.set_trace_callback(count)
    return connection

def count(statement):
    statements.append(statement)
    if len(statements) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

database.connect = traced
for line in sys.stdin:
    fatal, *arguments = line.split()
    fatal = int(fatal)
    if not (child := os.fork()):
        sys.stdout = open(os.devnull, "w")
        main(arguments)
        print(len(statements), file=sys.__stdout__, flush=True)
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        print(-status, flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("edit", ["learn m b.csv", "forget m --class two"])
def test_a_kill_at_any_statement_leaves_a_whole_version(rcl, edit):
    rcl("learn", "before", table("a.csv", rows_of(0, 1, 2)), *TINY)
    table("b.csv", rows_of(3))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", KILLING], **pipes) as worker:

        def attempt(fatal):
            shutil.rmtree("m", ignore_errors=True)
            shutil.copytree("before", "m")
            print(fatal, edit, file=worker.stdin)
            return int(worker.stdout.readline())

        total, numbers = attempt(0), set()
        Path("m").rename("after")
        for fatal in {*range(1, total, total // 12), *range(total - 8, total + 1)}:
            assert attempt(fatal) == -signal.SIGKILL
            numbers.add(number := KeptModel("m").version.number)
            assert_same("m", "before" if number == 1 else "after")
            if number == 1:
                rcl(*edit.split())
                assert_same("m", "after")
        worker.stdin.close()
    assert numbers == {1, 2}


def test_a_second_command_waits_and_a_reader_does_not(rcl):
    rcl("learn", "m", table("a.csv", rows_of(2, 4)), *TINY)
    outcomes = []
    second = threading.Thread(target=lambda: outcomes.append(rcl("rename", "m", "two", "2")))
    with Ledger.opened(Path("m")) as ledger, ledger.writing(print):
        ledger.set_fact("unfinished", True)
        second.start()
        assert fit_of("m").class_names == ["four", "two"]
        second.join(1)
        assert second.is_alive()
    second.join()
    assert "Waiting for another command" in outcomes[0]
    assert fit_of("m").class_names == ["2", "four"]


@pytest.mark.slow
def test_two_first_lessons_at_once_both_count(rcl):
    tables = table("a.csv", rows_of(0, 1)), table("b.csv", rows_of(2, 3))
    commands = [
        subprocess.Popen([sys.executable, "-m", "rcl", "learn", "m", t, *TINY]) for t in tables
    ]
    assert [command.wait() for command in commands] == [0, 0]
    assert (KeptModel("m").version.number, fit_of("m").sizes) == (2, [30] * 4)


def test_a_damaged_or_later_ledger_is_refused_in_a_line(rcl):
    rcl("learn", "m", table("a.csv", rows_of(0, 1)), *TINY)
    content = Path("m/ledger.sqlite").read_bytes()
    query("m/ledger.sqlite", "PRAGMA user_version=3")
    assert "Upgrade rcl" in rcl.refusal("predict", "m", "images")
    Path("m/ledger.sqlite").write_bytes(content[: len(content) // 2])
    assert "Cannot read" in rcl.refusal("rename", "m", "two", "2")


def test_the_first_format_opens_whole_and_takes_edits(rcl):
    fixture = FIXTURES / "ledger1"
    shutil.unpack_archive(fixture / "model.zip", "m")
    files = [write_digit(".", row) for row in rows_of(2, 4, 7, start=100, count=4)]
    for number in (1, 2, 3, 4):
        lines = (fixture / f"predictions{number}.csv").read_text("utf-8").splitlines()
        for line, answer in zip(lines[1:], rcl.answers(f"m@{number}", *files), strict=True):
            _, prediction, *scores = line.split(",")
            assert answer["prediction"] == prediction
            own = [*map(float, [*answer.values()][2:])]
            assert own == pytest.approx([*map(float, scores)], abs=0.01)
    rcl("forget", "m", "--source", "site")
    rcl("merge", "m", fixture / "site.sums")
    rcl("learn", "m", table("more.csv", rows_of(2, start=50, count=3)))
    assert (fit_of("m").class_names, fit_of("m").sizes) == (["2", "four", "seven"], [33, 30, 30])
    assert query("m/ledger.sqlite", "PRAGMA user_version") == [(2,)]


def test_the_second_format_opens_whole_and_takes_edits(rcl):
    """It is multi-label, and its patches have a share."""
    fixture = FIXTURES / "ledger2"
    shutil.unpack_archive(fixture / "model.zip", "m")
    files = [write_digit(".", row) for row in rows_of(2, 4, 7, start=100, count=4)]
    stored = [
        line.split(",") for line in (fixture / "predictions.csv").read_text().splitlines()[1:]
    ]
    assert fit_of("m").patch_scales.all()
    for model in ("m", "model.pt"):
        rcl("calibrate", "m", "--out", "model.pt")
        for (_, prediction, *scores), answer in zip(
            stored, rcl.answers(model, *files), strict=True
        ):
            assert answer["prediction"] == prediction
            own = [*map(float, [*answer.values()][2:])]
            assert own == pytest.approx([*map(float, scores)], abs=0.01)
    rcl("merge", "m", fixture / "site.sums")
    assert fit_of("m").sizes == [60, 30, 30, 30]
