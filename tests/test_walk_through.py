"""Follows the page as it is written, with the pretrained backbone."""

import csv
import re
import shlex
from importlib import import_module
from pathlib import Path

from toys import ROOT


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def as_a_shell(line, capfd):
    """Runs `python -m MODULE ... > FILE` in this process, and returns all that it printed."""
    line, _, target = line.partition(" > ")
    line = re.sub(r"(?:\$\(echo )?(\w+/\*)\)?", lambda m: str(*Path().glob(m[1])), line)
    _, _, module, *arguments = shlex.split(line)
    status = import_module(module).main(arguments)
    out, err = capfd.readouterr()
    assert status == 0, err
    if target:
        Path(target).write_text(out, encoding="utf-8")
    return out + err


def test_the_walk_through(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    printed = None
    for language, text in blocks("walk-through.md"):
        if language == "python":
            exec(text, {})
        elif language == "sh":
            printed = "".join(as_a_shell(line, capfd) for line in text.splitlines())
            assert "random here" not in printed
        elif printed is not None:
            assert text in printed

    truth = dict(csv.reader(Path("labels.csv").read_text().splitlines()))
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    right = sum(row["prediction"] == truth[row["path"]] for row in rows)
    assert (len(rows), right >= 15) == (25, True)
    assert f"Balanced accuracy {right / 25:.4f} on 25 images" in printed

    three_lines = next(text for language, text in blocks("predict.md") if language == "python")
    exec(three_lines.replace("outputs/RUN", str(*Path().glob("second/*"))), {})
    assert [line.split()[0] for line in capfd.readouterr().out.splitlines()] == [
        row["path"] for row in rows
    ]
