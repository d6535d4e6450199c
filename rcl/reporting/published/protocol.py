"""Say "paper protocol" only of runs that follow a paper's."""

from rcl.reporting.pooling import Benchmark, Row
from rcl.reporting.published import field
from rcl.reporting.published.printed import recipe_layers

# A method may bring its own optimiser and learning rate to a protocol, but not its own of these.
DEFINING = ("dataset.", "backbone.", "epochs", "batch_size")


def name_protocol(benchmark: Benchmark) -> None:
    """`protocol=paper` is every data set's default, with or without a paper."""
    settings = benchmark.settings
    if settings.get("protocol") not in ("paper", "ltcil"):
        return
    if field.table_of(benchmark):
        kind = "modified" if any(map(field.departures, benchmark.rows)) else settings["protocol"]
    elif recipe := recipe_layers().get(settings["dataset.name"]):
        kind = "paper" if all(follows(row, recipe) for row in benchmark.rows) else "modified"
    else:
        kind = "default"
    benchmark.title = benchmark.title.replace(
        f", {settings['protocol']} protocol", f", {kind} protocol", 1
    )


def follows(row: Row, recipe: dict[str, object]) -> bool:
    settings = row.runs[0].settings
    return all(settings.get(k) == value for k, value in recipe.items() if k.startswith(DEFINING))
