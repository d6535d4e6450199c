import subprocess
import sys
from importlib import import_module

import pytest

from rcl.base.moved import MOVED


@pytest.mark.parametrize("old", [old for old in MOVED if MOVED[old]])
def test_an_old_path_gives_the_same_module(old):
    module = import_module(old)
    assert (module, module.__name__) == (import_module(MOVED[old]), MOVED[old])


def test_every_form_of_import_works_in_a_fresh_process():
    program = """
import rcl.results.report.tables.table
from rcl import settings
from rcl.results import folder
from rcl.results.report import write_report
from rcl.errors import UserError
from rcl.base import errors
print(rcl.results.report.tables.table.__name__, settings.__name__, folder.__name__)
print(write_report.__module__, UserError is errors.UserError)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        *("rcl.reporting.tables.table", "rcl.base.settings", "rcl.record.folder"),
        *("rcl.reporting.assembly", "True"),
    ]


@pytest.mark.parametrize("name", ["rcl.results.nothing", "rcl.results.report.nothing"])
def test_a_name_that_never_was_is_not_found(name):
    with pytest.raises(ModuleNotFoundError):
        import_module(name)
