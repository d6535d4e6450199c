"""Follows the page as it is written, with the pretrained backbone."""

import csv
import re
import shlex
from pathlib import Path

import pytest
from toys import ROOT

from rcl.__main__ import main


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def as_a_shell(line, capfd):
    """Runs `rcl COMMAND ... > FILE` in this process, and returns all that it printed."""
    line, _, target = line.partition(" > ")
    status = main(shlex.split(line)[1:])
    out, err = capfd.readouterr()
    assert status == 0, err
    if target:
        Path(target).write_text(out, encoding="utf-8")
    return out + err


@pytest.mark.slow
def test_the_walk_through(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    printed, names = None, {}
    for language, text in blocks("walk-through.md"):
        if language == "python":
            exec(text, names)
        elif language == "sh":
            printed = "".join(as_a_shell(line, capfd) for line in text.splitlines())
            assert "random here" not in printed
        elif printed is not None:
            assert text in printed

    truth = dict(csv.reader(Path("labels.csv").read_text().splitlines()))
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    right = sum(row["prediction"].replace("nought", "zero") == truth[row["path"]] for row in rows)
    assert (len(rows), right >= 15) == (25, True)
    assert f"Balanced accuracy {right / 25:.4f} on 25 images" in printed

    assert Path("digits.onnx").exists()
    assert "photos/one/007.png" in Path("review/suspect_labels.csv").read_text().splitlines()[1]
    assert capfd.readouterr().out.startswith("['zero'] 0.")
    wanted = list(csv.DictReader(Path("review/to_label.csv").read_text().splitlines()))
    new = [truth[f"unsorted/{Path(r['path']).name}"] for r in wanted if "new" in r["reason"]]
    rare = [truth[f"unsorted/{Path(r['path']).name}"] for r in wanted[:10] if "rare" in r["reason"]]
    assert new.count("four") >= 4  # of its five
    assert {*rare} == {"three"}

    for language, text in blocks("predict.md"):
        if language == "python":
            exec(text, {})
    assert [line.split()[0] for line in capfd.readouterr().out.splitlines()] == [
        row["path"] for row in rows
    ]
