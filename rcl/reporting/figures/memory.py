"""What the buffer holds: its make-up over time, and where its images lie among their task's."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rcl.reporting.figures import side_files, style
from rcl.reporting.figures.embedding import (
    best_with_features,
    caption_of,
    dot,
    embedding_of,
    task_panels,
)
from rcl.reporting.figures.picture import Drawing
from rcl.reporting.figures.scene import Scene
from rcl.reporting.runs import Run

MOST_PANELS = 12


def stored_by_task(run: Run) -> NDArray[Any] | None:
    """After each task, the stored positives of the classes that each task brought first."""
    if not (counts := side_files.read_buffer_counts(run)):
        return None
    shares = np.zeros((len(run.tasks), len(next(iter(counts.values())))))
    for share, task in zip(shares, run.tasks, strict=True):
        share += sum(counts.pop(name, 0) for name in task["classes"])
    return shares


def make_up(scene: Scene) -> Drawing | None:
    means = {}
    for row in [row for row in scene.leaders if row.buffer][:MOST_PANELS]:
        seeds = []
        for run in scene.runs_of(row):
            with scene.records.skipping_damage():
                if (shares := stored_by_task(run)) is not None:
                    seeds.append(shares)
        if seeds and seeds[0].shape[1] > 1:
            means[row.label] = np.mean([s for s in seeds if s.shape == seeds[0].shape], axis=0)
    if not means:
        return None
    figure, grid = style.panels(len(means), size=(2, 2), sharey=True)
    colours = style.task_colours(max(map(len, means.values())))
    for axes, (label, shares) in zip(grid, means.items(), strict=True):
        tasks, columns = shares.shape  # a continued run has only the last columns
        edges = np.arange(tasks - columns, tasks + 1) + 0.5
        for share, top, colour in zip(shares, shares.cumsum(0), colours, strict=False):
            axes.stairs(top, edges, baseline=top - share, fill=True, color=colour)
        axes.vlines(edges, 0, 1, color="white", linewidth=2, transform=axes.get_xaxis_transform())
        axes.set(title=style.wrapped(label, 26), xlabel="After task")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    held = "Positive labels" if scene.benchmark.multi_label else "Images"
    figure.supylabel(f"{held} in the buffer", size="medium")
    used = {f"Task {n + 1}" for shares in means.values() for n in shares.any(1).nonzero()[0]}
    handles = {name: patch for name, patch in style.task_legend(colours).items() if name in used}
    style.add_legend(figure, handles, "Classes of")
    caption = f"{scene.place()}. Means over seeds. A class counts under the first task that has it."
    caption += " Inferred positives count too." * scene.benchmark.multi_label
    caption += f" The best {MOST_PANELS} rows at most." * (len(means) == MOST_PANELS)
    return Drawing("buffer", "The buffer's make-up over time", caption, figure)


def embedded(path: Path) -> tuple[NDArray[Any], NDArray[Any], str]:
    """A task's sampled images in the plane, which of them were stored, and the true counts."""
    points, _, stored, tally = embedding_of(path)
    return points, stored, tally


def stored_images(scene: Scene) -> Drawing | None:
    if not (choice := best_with_features(scene, [row for row in scene.leaders if row.buffer])):
        return None
    row, run = choice
    (figure, panels), colour = task_panels(run), scene.look(row)["color"]
    for path, axes in panels.items():
        points, stored, tally = embedded(path)
        axes.plot(*points[~stored].T, "o", ms=2.6, color=style.FAINT, mew=0)
        axes.plot(*points[stored].T, "o", ms=4, color=colour, mec="black", mew=0.3)
        axes.set_title(f"{axes.get_title()}\n{tally}")
    style.add_legend(
        figure, {f"Stored by {row.label}": dot(colour), "Not stored": dot(style.FAINT)}
    )
    title = "t-SNE of each task, with the stored images"
    return Drawing("tsne", title, caption_of(scene, row, run), figure)
