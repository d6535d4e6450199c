"""t-SNE of each task's features, and its figure by class."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from rcl.reporting.figures import side_files, style
from rcl.reporting.figures.picture import Drawing
from rcl.reporting.figures.scene import Scene
from rcl.reporting.pooling import Row
from rcl.reporting.runs import Run

MOST_PANELS, MOST_NAMED_CLASSES = 12, 20
# t-SNE takes about a second for this many images, and there is one for each task.
EMBEDDED_IMAGES = 300
FEWEST_FOR_TSNE = 4


class Embedding(NamedTuple):
    """A sample of a task's images."""

    points: NDArray[Any]
    rows: NDArray[Any]
    stored: NDArray[Any]
    tally: str


def embedding_of(path: Path) -> Embedding:
    return embedded_once(path, path.stat().st_mtime_ns)


@lru_cache(MOST_PANELS)
def embedded_once(path: Path, changed: int) -> Embedding:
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
    sample = sample[: len(points)]
    return Embedding(points, sample, stored[sample], f"{stored.sum():,} of {len(stored):,} stored")


def rarest_classes(path: Path) -> NDArray[Any]:
    """Of each sampled image. -1 where it shows none."""
    positive = (side_files.read_arrays(path, positive=2, stored=1) or {})["positive"]
    rarities = positive[embedding_of(path).rows] / np.maximum(positive.sum(0), 1)
    return np.where(rarities.any(1), rarities.argmax(1), -1)


def feature_files(run: Run) -> dict[int, Path]:
    last = len(run.result["matrices"]["f1" if "f1" in run.scores else "class_il"][-1])
    paths = {task: run.folder.features(task) for task in range(1, last + 1)}
    return dict([pair for pair in paths.items() if pair[1].exists()][:MOST_PANELS])


def best_with_features(scene: Scene, rows: list[Row]) -> tuple[Row, Run] | None:
    choices = ((row, run) for row in rows for run in scene.runs_of(row))
    return next((choice for choice in choices if feature_files(choice[1])), None)


def task_panels(run: Run) -> tuple[Figure, dict[Path, Axes]]:
    paths = feature_files(run)
    figure, grid = style.panels(len(paths), across=5, size=(1.8, 1.9))
    for axes, (task, path) in zip(grid, paths.items(), strict=True):
        if not len(embedding_of(path).points):
            axes.text(0.5, 0.5, "Too few images", ha="center", transform=axes.transAxes)
        axes.set(title=f"Task {task}", xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=style.FAINT)
    return figure, dict(zip(paths.values(), grid, strict=True))


def caption_of(scene: Scene, row: Row, run: Run) -> str:
    return (
        f"{row.label} on {scene.place()}, seed {run.seed}. Each task's features when it ended. "
        f"A task of more than {EMBEDDED_IMAGES} images is sampled, with the stored ones first."
    )


def dot(colour: Any) -> Line2D:
    return Line2D([], [], color=colour, marker="o", linestyle="")


def by_class(scene: Scene) -> Drawing | None:
    if not (choice := best_with_features(scene, scene.leaders)):
        return None
    row, run = choice
    figure, panels = task_panels(run)
    classes = {path: rarest_classes(path).tolist() for path in panels}
    shown = sorted({index for each in classes.values() for index in each} - {-1})
    palette = colormaps["tab10" if len(shown) <= 10 else "tab20"]
    colours = {index: palette(place % palette.N) for place, index in enumerate(shown)}
    for path, axes in panels.items():
        points = embedding_of(path).points
        shades = [colours.get(index, style.FAINT) for index in classes[path]]
        axes.scatter(points[:, 0], points[:, 1], s=9, color=shades, linewidths=0)
    names = dict(enumerate((side_files.read_manifest(run) or {}).get("class_names", [])))
    caption = caption_of(scene, row, run)
    if len(shown) > MOST_NAMED_CLASSES:
        caption += f" Beyond {MOST_NAMED_CLASSES} classes, the colours repeat."
    elif shown:
        style.add_legend(figure, {names.get(i, str(i)): dot(colours[i]) for i in shown})
    caption += " An image has the colour of its rarest class." * scene.benchmark.multi_label
    return Drawing("tsne-classes", "t-SNE of each task, by class", caption, figure)
