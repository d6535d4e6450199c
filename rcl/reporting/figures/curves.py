"""The methods side by side: against the ratio, over the tasks, and by backward transfer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator

from rcl.reporting.estimates import estimate
from rcl.reporting.figures.picture import Drawing
from rcl.reporting.figures.scene import Scene
from rcl.reporting.figures.style import (
    CHARACTER_INCHES,
    FAINT,
    LABEL_CHARACTERS,
    Legend,
    add_legend,
    panels,
    wrapped,
)
from rcl.reporting.naming import buffer_name, metric_title
from rcl.reporting.pooling import Row
from rcl.reporting.runs import Run

Points = Mapping[float, Iterable[float | None]]  # for each x, its seeds' scores
MOST_TASK_PANELS = 12
MOST_TICKS = 11


def draw_curve(axes: Axes, scene: Scene, row: Row, points: Points) -> Legend:
    """Returns the curve's legend entry, if it has any point."""
    means = {x: mean for x in sorted(points) if (mean := estimate(points[x]))}
    if not means:
        return {}
    look, scale = scene.look(row), scene.unit.scale
    (line,) = axes.plot(list(means), [scale * score.mean for score in means.values()], **look)
    if scene.has_bands and any(score.deviation for score in means.values()):
        low, high = (
            [scale * (score.mean + side * (score.deviation or 0)) for score in means.values()]
            for side in (-1, 1)
        )
        low, high = np.clip([low, high], 0, scale)
        axes.fill_between(list(means), low, high, color=look["color"], alpha=0.14, linewidth=0)
    axes.grid(visible=True, axis="y")
    return {row.label: line}


def by_ratio(scene: Scene) -> Drawing | None:
    ratios = [ratio for ratio in scene.benchmark.ratios if ratio]
    places = [
        (metric, size)
        for metric in ("class_il", "task_il")
        for size, rows in scene.budgets.items()
        if sum(any(row.cells[ratio].estimate(metric) for row in rows) for ratio in ratios) > 1
    ]
    if not places:
        return None
    figure, grid = panels(len(places), max(2, len(scene.budgets)), (2.9, 2.6), sharex=True)
    handles: Legend = {}
    for axes, (metric, size) in zip(grid, places, strict=True):
        for row in scene.budgets[size]:
            points = {ratio: row.cells[ratio].by_data(metric).values() for ratio in ratios}
            handles |= draw_curve(axes, scene, row, points)
        title = f"{metric_title(metric, multi_label=False)}, buffer {buffer_name(size)}"
        axes.set(xscale="log", title=title)
        axes.set_xticks(ratios, [f"{ratio:g}" for ratio in ratios])
        axes.minorticks_off()
    figure.supxlabel("Imbalance ratio", size="medium")
    figure.supylabel("Final accuracy (%)", size="medium")
    add_legend(figure, handles)
    caption = f"{scene.place(ratio=False, buffer=False)}. {scene.averaging}{scene.selection}"
    return Drawing("by-ratio", "Accuracy against imbalance ratio", caption, figure)


def backward_transfer(scene: Scene) -> Drawing | None:
    ratio, scale = scene.focus[0], scene.unit.scale
    scores = {
        size: {row.label: of for row in rows if (of := row.cells[ratio].by_data("bwt"))}
        for size, rows in scene.budgets.items()
    }
    labels = list(dict.fromkeys(label for panel in scores.values() for label in panel))
    if not labels:
        return None
    ticks = [wrapped(label) for label in labels]
    height = 0.5 + len(ticks) * (0.09 + 0.13 * max(tick.count("\n") + 1 for tick in ticks))
    figure, grid = panels(len(scores), size=(3, height), sharex=True, sharey=True)
    widest = min(LABEL_CHARACTERS, max(map(len, labels)))
    figure.set_figwidth(figure.get_figwidth() + CHARACTER_INCHES * widest)
    for axes, (size, panel) in zip(grid, scores.items(), strict=True):
        dots = [
            (scale * score, labels.index(k)) for k, of in panel.items() for score in of.values()
        ]
        axes.barh(
            [labels.index(label) for label in panel],
            [scale * fmean(of.values()) for of in panel.values()],
            color=[scene.looks[label].color for label in panel],
        )
        axes.plot(*zip(*dots, strict=True), "o", mfc="white", mec="black", mew=0.6, ms=3)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.grid(visible=True, axis="x")
        unit = "F1" if scene.benchmark.multi_label else "points of Class-IL"
        axes.set(title=f"Buffer {buffer_name(size)}", xlabel=f"BWT ({unit})")
    grid[0].set_yticks(range(len(ticks)), ticks)
    grid[0].set_ylim(len(ticks) - 0.4, -0.6)
    caption = (
        f"{scene.place(buffer=False)}. A bar is the mean, and a dot one seed.{scene.selection}"
    )
    return Drawing("bwt", "Backward transfer by method", caption, figure)


def headline_after_tasks(run: Run, metric: str) -> dict[int, float]:
    """As the headline weights them: F1 by task, and accuracy by class."""
    weights = [1 if metric == "f1" else len(task["classes"]) for task in run.tasks]
    scores = {}
    for row in run.result["matrices"].get(metric, []):
        if known := [(s, w) for s, w in zip(row, weights, strict=False) if s is not None]:
            scores[len(row)] = fmean(*zip(*known, strict=True))
    return scores


def classes_seen(run: Run) -> list[int]:
    """After each task."""
    tasks = [task["classes"] for task in run.tasks]
    return [len(set().union(*tasks[: number + 1])) for number in range(len(tasks))]


def after_each_task(scene: Scene) -> Drawing | None:
    return over_the_stream(scene, scene.benchmark.headline)


def map_after_each_task(scene: Scene) -> Drawing | None:
    return over_the_stream(scene, "ap")


def over_the_stream(scene: Scene, metric: str) -> Drawing | None:
    """Over the classes seen, unless some task brings no new class."""
    runs = [run for rows in scene.budgets.values() for row in rows for run in scene.runs_of(row)]
    if all(len(headline_after_tasks(run, metric)) < 2 for run in runs):
        return None
    by_classes = all(len({*classes_seen(run)}) == len(run.tasks) for run in runs)
    figure, grid = panels(len(scene.budgets), size=(3.4, 2.8), sharey=True)
    handles: Legend = {}
    places = {
        place
        for run in runs
        for place in (classes_seen(run) if by_classes else range(1, len(run.tasks) + 1))
    }
    for axes, (size, rows) in zip(grid, scene.budgets.items(), strict=True):
        for row in rows:
            points: dict[float, list[float | None]] = defaultdict(list)
            for run in scene.runs_of(row):
                seen = dict(enumerate(classes_seen(run), start=1)) if by_classes else {}
                for task, score in headline_after_tasks(run, metric).items():
                    points[seen.get(task, task)].append(score)
            handles |= draw_curve(axes, scene, row, points)
        floor = estimate(
            {r.data: r.scores.get("always_yes_f1") for r in scene.benchmark.finished}.values()
        )
        if floor and metric == "f1":
            handles["Always yes, over all tasks"] = axes.axhline(floor.mean, color=FAINT, zorder=0)
        axes.set_xlabel("Classes seen" if by_classes else "After task")
        axes.set_title(f"Buffer {buffer_name(size)}" if size else "")
        axes.xaxis.set_major_locator(ticks_among(places, MOST_TICKS))
    grid[0].set_ylabel("mAP" if metric == "ap" else scene.score_name)
    add_legend(figure, handles)
    caption = f"{scene.place(buffer=False)}. {scene.averaging}{scene.selection}"
    if metric == "ap":
        return Drawing("map-after-each-task", "mAP after each task", caption, figure)
    return Drawing("after-each-task", "Score after each task", caption, figure)


def ticks_among(places: Iterable[int], most: int) -> FixedLocator:
    """Evenly thinned, counting back from the last."""
    falling = sorted(places, reverse=True)
    return FixedLocator(falling[:: math.ceil(len(falling) / most)][::-1])


def per_task(scene: Scene) -> Drawing | None:
    metric = scene.benchmark.headline
    # task -> row -> tasks learned -> each seed's score
    points: dict[int, dict[Row, dict[float, list[float | None]]]] = defaultdict(dict)
    for row in scene.rows:
        for scores in (
            of for run in scene.runs_of(row) for of in run.result["matrices"].get(metric, [])
        ):
            for task, score in enumerate(scores[:MOST_TASK_PANELS], start=1):
                if score is not None:
                    points[task].setdefault(row, defaultdict(list))[len(scores)].append(score)
    points = {task: of for task, of in points.items() if any(len(c) > 1 for c in of.values())}
    if not points:
        return None
    figure, grid = panels(len(points), size=(2, 1.9), sharex=True, sharey=True)
    handles: Legend = {}
    for axes, task in zip(grid, sorted(points), strict=True):
        for row, curve in points[task].items():
            handles |= draw_curve(axes, scene, row, curve)
        axes.set_title(f"Task {task}")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        axes.tick_params(labelbottom=True)
    figure.supxlabel("After task", size="medium")
    figure.supylabel(scene.score_name, size="medium")
    add_legend(figure, handles)
    shown = f" The first {MOST_TASK_PANELS} tasks at most." * (len(points) == MOST_TASK_PANELS)
    caption = f"{scene.place()}. {scene.averaging}{shown}{scene.selection}"
    return Drawing("per-task", "Each task's score as the stream goes on", caption, figure)
