"""Each method against the numbers that its reference gave."""

import re

import pytest

from benchmarks.references.replay import ROUNDING, gap_of, read_records
from benchmarks.references.table import PAGE, page_with_table, read_departures
from rcl.config.catalog import CONF_FOLDER

RECORDS = read_records()
OWN_OR_VARIANTS = re.compile(r"bda|blp.*|(pbr|rclp|lucir_lws)_.*")


@pytest.mark.parametrize("name", RECORDS)
def test_a_method_takes_its_references_steps(name):
    assert gap_of(RECORDS[name]) < ROUNDING


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RECORDS if RECORDS[name]["control"]])
def test_a_setting_that_is_a_tenth_off_shows(name):
    assert gap_of(RECORDS[name], [RECORDS[name]["control"]]) > 3 * ROUNDING


def test_the_manual_has_a_current_row_for_every_method_and_record():
    shipped = {file.stem for file in CONF_FOLDER.glob("strategy/*.yaml")}
    published = {name for name in shipped if not OWN_OR_VARIANTS.fullmatch(name)}
    assert {*published, *RECORDS} <= {*read_departures()}
    assert re.sub(r"\| \de-\d", "| 1e+00", PAGE.read_text()) == page_with_table(lambda *_: 1.0)
