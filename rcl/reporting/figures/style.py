"""What the figures share: each method's look, the panels and the legend."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rcl.reporting.pooling import Benchmark, Row

SETTINGS = {
    "text.parse_math": False,  # a dollar sign in a class's name is a dollar sign
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
}
# Paul Tol's colours for colour-blind readers, each under the method that owns it. His orange takes
# the place of the muted set's olive, which is too near its green.
COLOURS = {
    **{"rclp": "#332288", "pbr": "#CC6677", "er": "#117733", "derpp": "#88CCEE"},
    **{"icarl": "#EE7733", "finetune": "#882255", "der": "#44AA99", "lwf": "#AA4499"},
    "gem": "#DDCC77",
}
UPPER_BOUND, FAINT = "#000000", "#BBBBBB"
MARKERS = "osD^vPX<>ph*d"
DASHES = ("-", "--", ":", "-.")
CHARACTER_INCHES, LEGEND_LINE_INCHES = 0.065, 0.18
LABEL_CHARACTERS, CLASS_CHARACTERS = 38, 26
LEGEND_TASKS = 12
DOTS_PER_INCH = 160


Legend = dict[str, Artist]


class Look(NamedTuple):
    color: str
    marker: str
    linestyle: str = "-"


def method_looks(benchmarks: Sequence[Benchmark]) -> dict[str, Look]:
    """For a whole report. Methods that must share a colour differ in marker and dashes."""
    rows = [row for benchmark in benchmarks for row in benchmark.rows]
    looks = {row.strategy: Look(UPPER_BOUND, "*") for row in rows if row.is_upper_bound}
    palette, uses = list(COLOURS.values()), Counter[str]()
    for name in sorted(
        {row.strategy for row in rows} - {*looks}, key=lambda n: (n not in COLOURS, n)
    ):
        colour = COLOURS.get(name) or min(palette, key=lambda colour: uses[colour])
        marker = MARKERS[(palette.index(colour) + 4 * uses[colour]) % len(MARKERS)]
        looks[name] = Look(colour, marker, DASHES[uses[colour] % len(DASHES)])
        uses[colour] += 1
    return looks


def row_looks(rows: Sequence[Row], methods: Mapping[str, Look]) -> dict[str, Look]:
    """By label. A method's variants keep its colour, and differ in dashes and then in marker."""
    looks, variants = {}, Counter[str]()
    for label, row in {row.label: row for row in rows}.items():
        strategy = row.strategy
        colour, marker, dashes = methods[strategy]
        turn, dash = variants[strategy] // len(DASHES), variants[strategy] + DASHES.index(dashes)
        looks[label] = Look(
            row.colour or colour,
            MARKERS[(MARKERS.index(marker) + turn) % len(MARKERS)],
            DASHES[dash % len(DASHES)],
        )
        variants[strategy] += 1
    return looks


def task_colours(count: int) -> list[Any]:
    """An ordered scale, so that a task is not taken for a method."""
    return list(colormaps["viridis"](np.linspace(0.05, 0.95, count)))


def task_legend(colours: Sequence[Any]) -> Legend:
    step = math.ceil(len(colours) / LEGEND_TASKS)
    return {f"Task {n + 1}": Patch(color=colours[n]) for n in range(0, len(colours), step)}


def panels(
    count: int, across: int = 4, size: tuple[float, float] = (2.6, 2.2), **sharing: Any
) -> tuple[Figure, list[Axes]]:
    down = math.ceil(count / across)
    across = math.ceil(count / down)
    figure = Figure(
        (across * size[0] + 0.5, down * size[1] + 0.4), DOTS_PER_INCH, layout="constrained"
    )
    axes = list(figure.subplots(down, across, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def wrapped(label: str, width: int = LABEL_CHARACTERS) -> str:
    return textwrap.fill(label, width, max_lines=4, placeholder="…")


def add_legend(figure: Figure, handles: Legend, title: str | None = None) -> None:
    """The figure grows by the legend's size, so that the panels keep theirs."""
    labels = [wrapped(label) for label in handles]
    lines = [line for label in labels for line in label.split("\n")]
    width, height = figure.get_size_inches()
    needed = LEGEND_LINE_INCHES * (len(lines) + 2)
    columns = 1 + (needed > 1.4 * height)
    column_width = 0.7 + CHARACTER_INCHES * max(map(len, lines), default=0)
    figure.set_size_inches(width + columns * column_width, max(height, needed / columns))
    figure.legend(
        list(handles.values()),
        labels,
        loc="outside right upper",
        ncols=columns,
        title=title,
        handlelength=2.6,
    )


def class_labels(names: Sequence[str]) -> list[str]:
    return [n if len(n) <= CLASS_CHARACTERS else f"{n[: CLASS_CHARACTERS - 1]}…" for n in names]


def name_classes(axes: Axes, names: Sequence[str]) -> None:
    upright = max(map(len, names)) <= 2
    axes.set_xticks(range(len(names)), class_labels(names), rotation=0 if upright else 90)


def room_for(names: Sequence[str]) -> float:
    """The inches that class names take beside an axis."""
    return CHARACTER_INCHES * max(map(len, class_labels(names)))
