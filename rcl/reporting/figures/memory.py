"""What the buffer holds: its make-up over time, and where its images lie among their task's."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rcl.reporting.figures import side_files, style
from rcl.reporting.figures.picture import Drawing
from rcl.reporting.figures.scene import Scene
from rcl.reporting.runs import Run

MOST_PANELS = 12
# t-SNE takes about a second for this many images, and there is one for each task.
EMBEDDED_IMAGES = 300
FEWEST_FOR_TSNE = 4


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
        if seeds:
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
    from sklearn.manifold import TSNE  # only runs with keep_features need wait for this import
    from threadpoolctl import threadpool_limits

    arrays = side_files.read_arrays(path, features=2, stored=1) or {}
    features, stored = arrays["features"], arrays["stored"].astype(bool)
    side_files.require(np.isfinite(features).all(), path)
    order = np.random.default_rng(0).permutation(len(stored))
    taken = order[stored[order]][: max(EMBEDDED_IMAGES // 2, EMBEDDED_IMAGES - (~stored).sum())]
    sample = np.concatenate([taken, order[~stored[order]]])[:EMBEDDED_IMAGES]
    points = np.zeros((0, 2))
    if len(np.unique(features[sample], axis=0)) >= FEWEST_FOR_TSNE and features.shape[1] > 1:
        tsne = TSNE(
            perplexity=min(30, (len(sample) - 1) / 3), max_iter=500, angle=0.8, random_state=0
        )
        with threadpool_limits(1):  # on a busy machine its threads wait for one another
            points = tsne.fit_transform(features[sample])
    return points, stored[sample][: len(points)], f"{stored.sum():,} of {len(stored):,} stored"


def stored_images(scene: Scene) -> Drawing | None:
    choices = ((row, run) for row in scene.leaders if row.buffer for run in scene.runs_of(row))
    if not (choice := next((c for c in choices if feature_files(c[1])), None)):
        return None
    row, run = choice
    paths, colour = feature_files(run), scene.look(row)["color"]
    figure, grid = style.panels(len(paths), across=5, size=(1.8, 1.9))
    for axes, (task, path) in zip(grid, paths.items(), strict=True):
        points, stored, tally = embedded(path)
        axes.plot(*points[~stored].T, "o", ms=2.6, color=style.FAINT, mew=0)
        axes.plot(*points[stored].T, "o", ms=4, color=colour, mec="black", mew=0.3)
        if not len(points):
            axes.text(0.5, 0.5, "Too few images", ha="center", transform=axes.transAxes)
        axes.set(title=f"Task {task}\n{tally}", xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=style.FAINT)
    handles: style.Legend = {
        label: Line2D([], [], color=shade, marker="o", linestyle="")
        for label, shade in ((f"Stored by {row.label}", colour), ("Not stored", style.FAINT))
    }
    style.add_legend(figure, handles)
    caption = (
        f"{row.label} on {scene.place()}, seed {run.seed}. Each task's features when it ended. "
        f"A task of more than {EMBEDDED_IMAGES} images is sampled, with the stored ones first."
    )
    return Drawing("tsne", "t-SNE of each task, with the stored images", caption, figure)


def feature_files(run: Run) -> dict[int, Path]:
    last = len(run.result["matrices"]["f1" if "f1" in run.scores else "class_il"][-1])
    paths = {task: run.folder.features(task) for task in range(1, last + 1)}
    return dict([pair for pair in paths.items() if pair[1].exists()][:MOST_PANELS])
