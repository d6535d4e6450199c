"""Say what a benchmark's rows share, and how they differ."""

from rcl.config.checks import WITHOUT_STEPS
from rcl.reporting.naming import (
    METHODS,
    buffer_name,
    setting_text,
    settings_text,
    typed_key,
    varying_keys,
)
from rcl.reporting.pooling import Benchmark, Row, grouped
from rcl.reporting.runs import Settings
from rcl.reporting.tables import entries
from rcl.reporting.tables.table import Column, Entry, Table

HEADLINE_KEYS = (
    "backbone.name",
    "backbone.model",
    "backbone.width",
    "epochs",
    "batch_size",
    "optimizer",
    "lr",
)
# A method's own parts, which only the table of settings spells out.
METHOD_PARTS = ("strategy.", "buffer.")
ONLY_WHERE_SET = ("replay_batch_size",)


def values_by_row(benchmark: Benchmark, key: str) -> dict[Row, str]:
    """Without the rows on which the setting has no effect, whatever their records hold."""
    return {
        row: setting_text(row.settings, key)
        for row in benchmark.rows
        if (row.takes_steps or key not in WITHOUT_STEPS)
        and (key in row.settings or key not in ONLY_WHERE_SET)
    }


def shared_text(benchmark: Benchmark) -> str:
    values = {key: set(values_by_row(benchmark, key).values()) for key in HEADLINE_KEYS}
    shared = [
        f"{typed_key(key)}={only}"
        for key, of in values.items()
        if len(of) == 1
        for only in of - {"null"}
    ]
    return f"Trained with {', '.join(shared)}." if shared else ""


def differences_text(benchmark: Benchmark) -> str:
    """The training settings in which rows differ without their labels saying so."""
    clauses = []
    for key in varying_keys([row.settings for row in benchmark.rows]):
        values = values_by_row(benchmark, key)
        by_value = grouped(
            (row for row in values if key not in row.variant_keys), values.__getitem__
        )
        if key.startswith(METHOD_PARTS) or not by_value or len(set(values.values())) < 2:
            continue
        usual, *rare = sorted(by_value, key=lambda value: -len(by_value[value]))
        parts = [f"{value} for {names_of(by_value[value], benchmark)}" for value in rare]
        parts.append(f"{usual} {'elsewhere' if rare else 'where a row does not say'}")
        clauses.append(f"{typed_key(key)} is {'; '.join(parts)}.")
    return " ".join(clauses)


def names_of(rows: list[Row], benchmark: Benchmark) -> str:
    names = []
    for strategy, own in grouped(rows, lambda row: row.strategy).items():
        if len(own) == sum(row.strategy == strategy for row in benchmark.rows):
            names.append(METHODS.get(strategy, strategy))
        else:
            names += [f"{row.label} at buffer {buffer_name(row.budget)}" for row in own]
    return ", ".join(names)


def spelt_out(settings: Settings) -> str:
    """The groups' options first, as on a command line."""
    keys = sorted(settings, key=lambda key: not key.endswith(".name"))
    return settings_text(settings, [key for key in keys if not key.endswith("._target_")])


def settings_table(benchmark: Benchmark) -> Table:
    first, *others = (row.settings for row in benchmark.rows)
    shared = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    body = [
        [Entry("all"), Entry("all", ("all", "")), Entry(spelt_out(benchmark.settings | shared))]
    ]
    for row in benchmark.rows:
        own = {k: v for k, v in row.settings.items() if k not in (*shared, "buffer.size")}
        if own:
            body.append([*entries.row_entries(row), Entry(spelt_out(own))])
    caption = f"Every setting that affects the results on {benchmark.title}."
    columns = [*entries.ROW_COLUMNS, Column("Settings", "prose")]
    return Table(f"{benchmark.name}-settings", "Settings", caption, columns, body, in_blocks=True)
