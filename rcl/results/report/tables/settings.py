"""Say what a benchmark's rows share, and how they differ."""

from rcl.results.report.naming import (
    METHODS,
    buffer_name,
    settings_text,
    typed_key,
    value_text,
    varying_keys,
)
from rcl.results.report.pooling import Benchmark, Row, grouped
from rcl.results.report.tables import entries
from rcl.results.report.tables.table import Column, Entry, Table

HEADLINE_KEYS = ("backbone.name", "backbone.width", "epochs", "batch_size", "optimizer", "lr")
# A method's own parts, which only the table of settings spells out.
METHOD_PARTS = ("strategy.", "buffer.")


def shared_keys(benchmark: Benchmark) -> list[str]:
    first, *others = (row.settings for row in benchmark.rows)
    return [key for key in first if all(other.get(key) == first[key] for other in others)]


def shared_text(benchmark: Benchmark) -> str:
    shared = shared_keys(benchmark)
    text = settings_text(benchmark.rows[0].settings, [k for k in HEADLINE_KEYS if k in shared])
    return f"All rows have {text}." if text else ""


def differences_text(benchmark: Benchmark) -> str:
    """The training settings in which rows differ without their labels saying so."""
    clauses = []
    for key in varying_keys([row.settings for row in benchmark.rows]):
        if key.startswith(METHOD_PARTS):
            continue
        labelled = [row for row in benchmark.rows if key in row.variant_keys]
        # Without a buffer there is no replay batch, which needs no mention.
        rows = [row for row in benchmark.rows if key in row.settings or key != "replay_batch_size"]
        rows = [row for row in rows if row not in labelled]
        by_value = grouped(rows, lambda row: value_text(row.settings.get(key)))  # noqa: B023
        if len(by_value) + bool(labelled) < 2 or not rows:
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
            names += [f"{row.label} at buffer {buffer_name(row.buffer)}" for row in own]
    return ", ".join(names)


def settings_table(benchmark: Benchmark) -> Table:
    shared = shared_keys(benchmark)

    def spelt(settings: dict[str, object], keys: list[str]) -> str:
        return settings_text(settings, [key for key in keys if not key.endswith("._target_")])

    body = [
        [*entries.row_entries(row), Entry(spelt(row.settings, own_keys))]
        for row in benchmark.rows
        for own_keys in [[k for k in row.settings if k not in (*shared, "buffer.size")]]
    ]
    common = benchmark.settings | {key: benchmark.rows[0].settings[key] for key in shared}
    caption = f"Settings on {benchmark.title}. All rows have {spelt(common, list(common))}."
    columns = [*entries.ROW_COLUMNS, Column("Its other settings", "prose")]
    return Table(f"{benchmark.name}-settings", "Settings", caption, columns, body, in_blocks=True)
