import csv
import io
from html.parser import HTMLParser

import pytest
from reporting.test_records import TEMPLATE, changed, save_seeds
from rich.console import Console

from rcl.reporting import write_report

NAMES = ["<b>", "50%_a&b", "=1+1", "a|b [red]$x$", "@sum(é)"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    tasks = [
        changed(t, {"classes": [n]})
        for t, n in zip(TEMPLATE["stream"]["tasks"], NAMES, strict=True)
    ]
    for place, name in enumerate(NAMES):
        scores = [0.1 * place, 0.1 * place + 0.2]
        save_seeds(folder, name, scores, {"dataset.name": "../<i>"}, {"stream.tasks": tasks})
    return write_report(folder, figures=False)


def text_of(report, ending):
    (path,) = report.page.parent.glob(f"tables/*-{ending}")
    return path.read_text(encoding="utf-8-sig")


def test_every_table_is_written_in_three_formats(report):
    written = {path.name for path in report.page.parent.glob("tables/*")}
    assert written == {f"{t.name}.{end}" for t in report.tables for end in ("md", "tex", "csv")}


def test_names_stay_text_in_the_page(report):
    page = Page(report.page.read_text())
    assert not page.tags & {"b", "i", "script"}
    assert all(page.texts.count(name) >= 2 for name in NAMES)  # as a method, and as a class


def test_names_stay_text_in_latex(report):
    latex = text_of(report, "accuracy.tex")
    assert r"30 & \textless{}b\textgreater{} & 10.00 $\pm$ 14.14 (2) & " in latex
    assert r"30 & 50\%\_a\&b & " in latex
    assert r"30 & a\textbar{}b {[}red{]}\$x\$ & " in latex
    assert r"\textbf{50.00 $\pm$ 14.14 (2)}" in latex
    assert {line.replace(r"\&", "").count("&") for line in latex.splitlines() if "(2)" in line} == {
        3
    }


def test_names_stay_text_in_markdown(report):
    markdown = text_of(report, "accuracy.md")
    assert "| 30 | &lt;b&gt; | 10.00 ± 14.14 (2) |" in markdown
    assert r"| 30 | a\|b \[red\]\$x\$ |" in markdown
    assert "**50.00 ± 14.14 (2)**" in markdown


def test_a_spreadsheet_gets_numbers_as_numbers_and_no_formula(report):
    lines = {
        line["Method"]: line for line in csv.DictReader(io.StringIO(text_of(report, "bwt.csv")))
    }
    assert lines.keys() == {"<b>", "50%_a&b", "'=1+1", "a|b [red]$x$", "'@sum(é)"}
    numbers = [float(lines["<b>"][f"Ratio 0.05 BWT {part}"]) for part in ("mean", "sd", "seeds")]
    assert numbers == [-8.5, 0, 2]
    assert "'=1+1" in text_of(report, "tasks.csv")


def test_a_narrow_terminal_gets_whole_numbers_one_ratio_at_a_time(tmp_path):
    for ratio in (0.01, 0.02, 0.05, 0.1):
        save_seeds(tmp_path, "[red]x", [ratio, 3 * ratio], {"imbalance_ratio.value": ratio})
    console = Console(file=io.StringIO(), force_terminal=True, width=80, record=True)
    write_report(tmp_path, figures=False).show(console)
    lines = [line for line in console.export_text().splitlines() if "[red]x" in line]
    assert [line.split()[2:6] for line in lines[::3]] == [
        ["2.00", "±", "1.41", "(2)"],
        ["20.00", "±", "14.14", "(2)"],
    ]
