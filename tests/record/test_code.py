"""Each case edits a copy of the package, under a process that has loaded it."""

import shutil
import subprocess
import sys

import pytest
from toys import ROOT

PROGRAM = """
import sys
from importlib import import_module
from pathlib import Path
from rcl.record.code import code_hash

config = {"strategy": {"_target_": "mine.Mine"}, "logger": {"_target_": "view.View"}}
def edit(name):
    with open(name, "a") as file:
        file.write("EDITED = True\\n")
"""


@pytest.fixture
def printed(tmp_path):
    shutil.copytree(ROOT / "rcl", tmp_path / "rcl", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "mine.py").write_text(
        "import helper\nfrom rcl.strategies.derpp import DarkReplayPlus\n"
    )
    (tmp_path / "helper.py").write_text("import json\n")
    (tmp_path / "view.py").write_text("")

    def run(*lines):
        program = [sys.executable, "-B", "-c", PROGRAM + "\n".join(lines)]
        return subprocess.check_output(program, cwd=tmp_path, text=True).split()

    return run


ANY_RUN = {
    "rcl/training/learner.py": True,
    "rcl/models/backbones/timm_models.py": True,  # which is imported within a function
    "view.py": False,
    "rcl/strategies/gem.py": False,
    "rcl/buffers/herding.py": False,
    "rcl/reporting/figures/style.py": False,
    "rcl/loggers/terminal.py": False,
    "rcl/launch/workers.py": False,
}
MINE = {"mine.py": True, "helper.py": True, "rcl/strategies/der.py": True}
BDA_ON_A_TABLE = {
    "strategy": {"_target_": "rcl.strategies.bda.BalancedDiscriminant"},
    "dataset": {"_target_": "rcl.data.own.stream.table"},
}
ONLY_THERE = ["rcl/discriminant/single_label.py", "rcl/data/images/dicom.py"]


@pytest.mark.parametrize(
    ("parts", "own"),
    [
        ({}, MINE | dict.fromkeys(ONLY_THERE, False)),
        (BDA_ON_A_TABLE, dict.fromkeys(MINE, False) | dict.fromkeys(ONLY_THERE, True)),
        ({"continue_from": "run"}, {"rcl/training/earlier_run/images.py": True}),
    ],
)
def test_only_code_that_can_change_the_result_counts(printed, parts, own):
    counts = ANY_RUN | own
    changes = printed(
        f"config |= {parts}",
        f"for name in {list(counts)}:",
        "    before = code_hash(config)",
        "    edit(name)",
        "    print(code_hash(config) != before)",
    )
    assert dict(zip(counts, changes, strict=True)) == {k: str(v) for k, v in counts.items()}


def test_an_edit_counts_once_it_is_loaded(printed):
    fresh, after_import, after_edit, after_reload = printed(
        "from importlib import reload",
        "config = {'strategy': {'_target_': 'helper.Mine'}}",
        "print(code_hash(config))",
        "import rcl.data.labels, helper",
        "edit('rcl/data/labels.py')",
        "print(code_hash(config))",
        "edit('helper.py')",
        "print(code_hash(config))",
        "reload(helper)",
        "print(code_hash(config))",
    )
    assert fresh == after_import == after_edit != after_reload
