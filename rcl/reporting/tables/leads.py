"""Each bold cell against the next best, seed by seed."""

from rcl.record.formatting import unit_of
from rcl.reporting.estimates import CONFIDENCE, Lead
from rcl.reporting.naming import buffer_name, metric_title
from rcl.reporting.pooling import Benchmark
from rcl.reporting.ranking import Contest, contests
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

SINGLE_LABEL = ("class_il", "task_il", "bwt")
MULTI_LABEL = ("f1", "forgetting", "relative_gap", "auroc", "ap")
COLUMNS = [
    *(Column("Metric"), Column("Buffer"), entries.RATIO_COLUMN),
    *(Column("Best"), Column("Next best"), Column("Shared seeds", "number")),
    Column("Lead", "number"),
    Column(f"{CONFIDENCE:.0%} interval", "number", fields=("low", "high")),
    *(Column("p", "number"), Column("Verdict")),
]


def leads_table(benchmark: Benchmark) -> Table:
    multi_label = benchmark.multi_label
    body = [
        line_of(contest, multi_label=multi_label)
        for metric in (MULTI_LABEL if multi_label else SINGLE_LABEL)
        for contest in contests(benchmark, metric)
    ]
    caption = (
        f"The best against the next best on {benchmark.title}: Student's paired t test over the "
        "seeds that both ran on the same data. A positive lead favours the best. The pair is "
        "picked after seeing the scores, and nothing corrects for the number of comparisons."
    )
    name, title = f"{benchmark.name}-leads", "Is the lead more than noise?"
    return Table(name, title, caption, COLUMNS, body, in_blocks=True).without_blank_columns()


def line_of(contest: Contest, *, multi_label: bool) -> list[Entry]:
    lead, unit = contest.lead, unit_of(contest.metric, multi_label=multi_label)
    interval = Entry("-")
    if lead.interval:
        ends = [unit.text(end, signed=True) for end in lead.interval]
        interval = Entry(" to ".join(ends), tuple(unit.scale * end for end in lead.interval))
    return [
        Entry(metric_title(contest.metric, multi_label=multi_label)),
        Entry(buffer_name(contest.buffer)),
        entries.ratio_entry(contest.ratio),
        Entry(contest.best[0].label),
        Entry(contest.runner_up.label),
        entries.number_entry(lead.seeds),
        entries.scaled_entry(lead.mean, unit, signed=True),
        interval,
        entries.number_entry(lead.p, ".2g"),
        Entry(verdict(lead)),
    ]


def verdict(lead: Lead) -> str:
    if lead.seeds < 2:
        return "needs two shared seeds"
    if lead.interval is None:
        return "the same at every seed"
    low, high = lead.interval
    return "more than noise" if low > 0 else "behind on these seeds" if high < 0 else "within noise"
