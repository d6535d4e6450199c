"""The winners of a search on the validation split."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from rcl.record.formatting import unit_of
from rcl.reporting.estimates import paired_lead
from rcl.reporting.naming import METHODS, buffer_name, metric_title, settings_text
from rcl.reporting.pooling import Benchmark, grouped
from rcl.reporting.tables import entries
from rcl.reporting.tables.leads import verdict
from rcl.reporting.tables.table import Column, Entry, Table
from rcl.reporting.tuning import Choice
from rcl.reporting.winning_settings import words_to_type

COLUMNS = [
    *(*entries.ROW_COLUMNS, Column("Best settings"), Column("Metric")),
    *(Column(title, "number") for title in ("Score", "Compared", "Tried", "Lead")),
    *(Column("Verdict"), Column("Also type", "word")),
]


def best_settings_table(benchmark: Benchmark, choices: Sequence[Choice], config_dir: Path) -> Table:
    body = [line_of(choice, multi_label=benchmark.multi_label) for choice in choices]
    caption = (
        f"Each method's best settings on {benchmark.title}, by the mean over seeds and ratios. "
        "Settings that lack a seed or a ratio are tried but not compared. The lead is over the "
        "next best settings, paired by seed."
    )
    if benchmark.multi_label:
        caption += f" Always answering yes gives an F1 of {entries.floor_entry(benchmark)}."
    usage = f"The next sweep takes them with --config-dir {shlex.quote(str(config_dir))}"
    notes = [usage] * any(choice.fits_a_file for choice in choices)
    name = f"{benchmark.name}-best-settings"
    return Table(name, "Best settings", caption, COLUMNS, body, notes).without_blank_columns()


def line_of(choice: Choice, *, multi_label: bool) -> list[Entry]:
    row, unit = choice.row, unit_of(choice.metric, multi_label=multi_label)
    # One seed's ratios share their images, so they are one observation.
    best, *others = (
        {
            seed: fmean(map(of.__getitem__, trials))
            for seed, trials in grouped(of, lambda t: t[1]).items()
        }
        for of in choice.scores.values()
    )
    lead, method = (
        paired_lead(best, others[0] if others else {}),
        METHODS.get(row.strategy, row.strategy),
    )
    return [
        Entry(buffer_name(row.budget)),
        Entry(method, (method, row.strategy)),
        Entry(settings_text(row.settings, choice.searched)),
        Entry(metric_title(choice.metric, multi_label=multi_label)),
        entries.scaled_entry(fmean(choice.scores[row].values()), unit),
        entries.number_entry(len(choice.scores)),
        entries.number_entry(len(choice.tried)),
        entries.scaled_entry(lead.mean, unit, signed=True),
        Entry(verdict(lead) if others else "no rival"),
        Entry(words_to_type(choice) if choice.fits_a_file else ""),
    ]
