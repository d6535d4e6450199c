"""The papers' printed cells, and whether a run may be set beside one."""

import csv
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import yaml

from rcl.reporting.naming import settings_text
from rcl.reporting.pooling import Benchmark, Ratio, Row
from rcl.reporting.published import field
from rcl.reporting.runs import RATIO, Settings

SOURCES = {
    "liu2024.csv": "Liu, Liu and Cui (2024), Prior-free Balanced Replay, supplement, Tables 2 to 5",
    "ceccon2025.csv": "Ceccon et al. (2025), Multi-Label Continual Learning for the Medical Domain",
    "buzzega2020.csv": "Buzzega et al. (2020), Dark Experience for General Continual Learning",
}
MATCHED = ("dataset.name", "strategy.name", "protocol", "split")  # before a recipe is looked up
FREE_TO_DIFFER = (RATIO, "precision", "deterministic", "bootstrap")
# A method may bring its own optimiser and learning rate to a protocol, but not its own of these.
DEFINING = ("dataset.", "backbone.", "epochs", "batch_size")


class Printed(NamedTuple):
    """Numbers are kept as printed: F1 as a fraction, and the rest in percent."""

    source: str
    dataset: str
    strategy: str
    metric: str
    mean: str
    spread: str = ""
    doubt: str = ""
    buffer: str = ""  # empty: the data set's own
    imbalance_ratio: str = ""
    override: str = ""  # where the paper's method is not rcl's default


@cache
def printed_cells(dataset: str) -> list[Printed]:
    return [
        Printed(source, **line)
        for name, source in SOURCES.items()
        for line in csv.DictReader(files(__package__).joinpath(name).read_text().splitlines())
        if line["dataset"] == dataset
    ]


def printed_for(benchmark: Benchmark, row: Row, ratio: Ratio) -> dict[str, Printed]:
    return {
        cell.metric: cell
        for cell in printed_cells(benchmark.settings["dataset.name"])
        if cell.strategy == row.strategy
        and float(cell.buffer or row.buffer) == row.buffer
        and float(cell.imbalance_ratio or 0) == (ratio or 0)
    }


def benchmark_obstacle(benchmark: Benchmark) -> str | None:
    """Why no row can be compared, where that is plain without looking at the rows."""
    settings = benchmark.settings
    if "protocol" not in settings:
        return "a run from Python does not record its protocol"
    if not printed_cells(settings["dataset.name"]):
        return "the papers print none for this data set"
    wanted = {"protocol": "paper", "split": "test"}
    keys = [key for key, value in wanted.items() if settings.get(key) != value]
    return settings_text(settings, keys) or None


@cache
def recipe_layers() -> dict[str, Settings]:
    return yaml.safe_load(files(__package__).joinpath("recipes.yaml").read_text())


def recipe_for(printed: Printed) -> Settings:
    cell = f"{printed.strategy}/{printed.dataset}"
    recipe: Settings = {}
    for layer in (printed.dataset, printed.strategy, cell, f"{cell}/{printed.buffer}"):
        recipe |= recipe_layers().get(layer, {})
    return recipe


def row_obstacle(row: Row, printed: Printed) -> str | None:
    """Every setting must be that of the paper's recipe, whatever rcl's defaults have become."""
    settings, recipe = row.runs[0].settings, recipe_for(printed)
    matched = (*MATCHED, "buffer.size") if printed.buffer else MATCHED
    keys = [
        key
        for key in settings | recipe
        if settings.get(key) != recipe.get(key) and key not in (*FREE_TO_DIFFER, *matched)
    ]
    # A class of rcl's is known by its option's name, and an import path is a user's.
    keys = [k for k in keys if not (k.endswith("._target_") and "." not in settings[k])]
    chosen = tuple(key.removesuffix("name") for key in keys if key.endswith(".name"))
    keys = [key for key in keys if key.endswith(".name") or not key.startswith(chosen)]
    return settings_text(settings, keys) or None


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
