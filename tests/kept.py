"""Kept models of real digits, on a small random backbone."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from digit_files import DIGITS, NAMES, write_digit
from pictures import write_table
from toys import Outcome

from rcl.__main__ import main
from rcl.classifier.kept import KeptModel

TINY = ("--backbone", "convnet", "--image-size", "8")


class Shell:
    """Runs commands in this process, and expects them to succeed."""

    def __init__(self, capfd):
        self.capfd = capfd

    def attempt(self, *arguments):
        return Outcome(main([*map(str, arguments)]), *self.capfd.readouterr())

    def __call__(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def refusal(self, *arguments):
        status, _, err = self.attempt(*arguments)
        assert status == 2
        assert 1 <= len(err.splitlines()) <= 2
        return err

    def answers(self, *arguments):
        return list(csv.DictReader(io.StringIO(self("predict", *arguments))))


def rows_of(*digits, start=0, count=30):
    return [
        int(row)
        for digit in digits
        for row in np.flatnonzero(DIGITS.target == digit)[start:][:count]
    ]


def name_of(row):
    return NAMES[DIGITS.target[row]]


def table(file, labels, **columns):
    """`labels` are by the digit's row, or the rows themselves for their true labels."""
    labels = labels if isinstance(labels, dict) else {row: name_of(row) for row in labels}
    lines = [
        [write_digit(".", row).absolute(), label, *(own(row) for own in columns.values())]
        for row, label in labels.items()
    ]
    return write_table(file, ["path", "label", *columns], *lines)


def fit_of(model):
    kept = KeptModel(model)
    kept.record(needs_novelty=False)
    return kept.fitted


def assert_same(model, other, tolerance=0.0):
    one, two = fit_of(model), fit_of(other)
    assert (one.class_names, one.sizes) == (two.class_names, two.sizes)
    for name in ("weight", "bias", "thresholds"):
        own, theirs = getattr(one, name), getattr(two, name)
        assert own.numpy() == pytest.approx(theirs, abs=tolerance * float(own.abs().max()), rel=0)
    if not tolerance:
        assert one.held_out.counts.equal(two.held_out.counts)


def assert_alike(answers, others, tolerance=1e-4):
    """Rows of `rcl predict`. A typicality is a rank, which rounding may move by one image."""
    for one, other in zip(answers, others, strict=True):
        assert one.keys() == other.keys()
        for column in one.keys() - {"is_unknown", "heat_maps"}:
            if column in ("path", "prediction"):
                assert one[column] == other[column]
            else:
                margin = 0.05 if column == "typicality" else tolerance
                assert float(one[column]) == pytest.approx(float(other[column]), abs=margin)


def all_bytes(*folders):
    return b"".join(
        f.read_bytes() for each in folders for f in Path(each).rglob("*") if f.is_file()
    )
