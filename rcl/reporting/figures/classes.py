"""Class by class: how often each is labelled, how well it is learned, and what it is taken for."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rcl.base.wording import counted
from rcl.metrics.continual import mean
from rcl.reporting.figures import side_files, style
from rcl.reporting.figures.curves import draw_curve
from rcl.reporting.figures.picture import Drawing
from rcl.reporting.figures.scene import Scene
from rcl.reporting.runs import Run

NAMED_CLASSES, NUMBERED_CLASSES = 30, 12
SHOWN = "#4477AA"


def stream_order(tasks: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for task in tasks for name in task["classes"]))


def shown_and_hidden(manifest: dict[str, Any]) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
    """The classes in the stream's order, and two arrays of positives by task and class."""
    tasks, known = manifest["tasks"], manifest["class_names"]
    names = list(dict.fromkeys([*stream_order(tasks), *known]))
    positives = np.array([task["positives"] for task in tasks])[:, [known.index(n) for n in names]]
    own = np.array([[name in task["classes"] for name in names] for task in tasks])
    return names, positives * own, positives * ~own


def label_frequency(scene: Scene) -> Drawing | None:
    runs = (run for row in scene.rows for run in scene.runs_of(row))
    run = next((run for run in runs if run.folder.manifest.exists()), None)
    if not run or not (manifest := side_files.read_manifest(run)):
        return None
    names, shown, hidden = shown_and_hidden(manifest)
    places, is_named = range(len(names)), len(names) <= NAMED_CLASSES
    height = 1.7 + style.room_for(names) * is_named
    if scene.benchmark.multi_label:
        size = (max(1.9, 0.13 * min(len(names), NAMED_CLASSES)), height)
        figure, grid = style.panels(len(shown), size=size)
        for task, axes in enumerate(grid):
            axes.bar(places, shown[task], color=SHOWN)
            axes.bar(places, hidden[task], color=style.FAINT)
            share = hidden[task].sum() / max(1, hidden[task].sum() + shown[task].sum())
            domain = style.class_labels([manifest["tasks"][task]["domain"]])[0]
            axes.set_title(f"Task {task + 1}, {domain}\n{share:.0%} hidden")
        style.add_legend(figure, {"Shown": Patch(color=SHOWN), "Hidden": Patch(color=style.FAINT)})
        remark = "A task shows its own classes, and the other positives of its images are hidden."
    else:
        figure, grid = style.panels(1, size=(5, height + 0.6))
        colours = style.task_colours(len(shown))
        for task, counts in enumerate(shown):
            (own,) = counts.nonzero()
            grid[0].bar(own, counts[own], bottom=shown[:task, own].sum(0), color=colours[task])
        style.add_legend(figure, style.task_legend(colours))
        remark = "One class rules out the others, so no label is hidden."
    for axes in grid:
        if is_named:
            style.name_classes(axes, names)
        else:
            axes.set_xlabel("Class, in the stream's order")
    figure.supylabel("Positive training images", size="medium")
    caption = f"{scene.place(buffer=False)}, seed {run.seed}. {remark}"
    return Drawing("labels", "Label frequency by task", caption, figure)


def accuracies_from_head(run: Run, manifest: dict[str, Any] | None) -> list[tuple[str, Any]]:
    """Without a manifest, a class is taken to have an equal share of its task's images."""
    sizes: dict[str, float] = defaultdict(float)
    for task in manifest["tasks"] if manifest else run.tasks:
        shares = dict.fromkeys(task["classes"], task["train"] / len(task["classes"]))
        counts = zip(manifest["class_names"], task["positives"], strict=True) if manifest else None
        for name, count in counts or shares.items():
            sizes[name] += count
    scores = (run.result.get("per_class") or {}).get("class_il", [])
    pairs = [
        pair
        for task, of in zip(run.tasks, scores, strict=False)
        for pair in zip(task["classes"], of, strict=False)
    ]
    return sorted(pairs, key=lambda pair: -sizes[pair[0]])


def classes_a_point(classes: int) -> int:
    """Hundreds of classes are too jagged to follow, so neighbours are averaged."""
    return math.ceil(classes / NAMED_CLASSES)


def head_to_tail(scene: Scene) -> Drawing | None:
    if scene.benchmark.multi_label:
        return None
    figure, (axes,) = style.panels(1, size=(5, 2.8))
    handles: style.Legend = {}
    orders = set()
    manifests: dict[tuple[int, str], dict[str, Any] | None] = {}
    for row in scene.rows:
        points: dict[float, list[float | None]] = defaultdict(list)
        for run in scene.runs_of(row):
            with scene.records.skipping_damage():
                manifests[run.data] = manifests.get(run.data) or side_files.read_manifest(run)
            if pairs := accuracies_from_head(run, manifests.get(run.data)):
                orders.add(tuple(name for name, _ in pairs))
                step = classes_a_point(len(pairs))
                for rank in range(0, len(pairs), step):
                    points[rank].append(mean(score for _, score in pairs[rank : rank + step]))
        handles |= draw_curve(axes, scene, row, points)
    if not handles:
        return None
    names, *others = orders
    if others or len(names) > NAMED_CLASSES:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Classes with more training images than this one")
    else:
        style.name_classes(axes, names)
        axes.set_xlabel("Class, from the most training images to the fewest")
        figure.set_figheight(figure.get_figheight() + style.room_for(names))
    axes.set_ylabel(scene.score_name)
    style.add_legend(figure, handles)
    step = classes_a_point(len(names))
    caption = f"{scene.place()}. {scene.averaging}" + f" A point is the mean of {step} classes." * (
        step > 1
    )
    return Drawing("head-to-tail", "Accuracy from head to tail", caption + scene.selection, figure)


def confusion_counts(run: Run, names: list[str]) -> NDArray[Any] | None:
    """True classes down and predicted ones across, choosing among the stream's classes only."""
    manifest = side_files.read_manifest(run)
    arrays = side_files.read_arrays(run.folder.predictions, logits=2, truth=2)
    if not manifest or not arrays:
        return None
    known = manifest["class_names"]
    fits = all(array.shape[1] == len(known) for array in arrays.values())
    side_files.require(fits and {*names} <= {*known}, run.folder.predictions)
    columns = [known.index(name) for name in names]
    predicted = np.eye(len(names))[arrays["logits"][:, columns].argmax(1)]
    return arrays["truth"][:, columns].T @ predicted


def confusion(scene: Scene) -> Drawing | None:
    for row in scene.leaders:
        runs = [run for run in scene.runs_of(row) if run.scores.get("class_il") is not None]
        names, matrices = stream_order(runs[0].tasks) if runs else [], []
        for run in (run for run in runs if {*stream_order(run.tasks)} == {*names}):
            with scene.records.skipping_damage():
                if (counts := confusion_counts(run, names)) is not None:
                    matrices.append(counts)
        if matrices:
            seeds = counted(len(matrices), "seed")
            caption = f"{row.label} on {scene.place()}, over {seeds}, after the last task."
            figure = heat_map(np.sum(matrices, axis=0), names, row.label)
            return Drawing("confusion", "Confusion matrix", caption, figure)
    return None


def heat_map(counts: NDArray[Any], names: list[str], title: str) -> Figure:
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1)
    is_named = len(names) <= NAMED_CLASSES
    side = (3.2 if len(names) <= NUMBERED_CLASSES else 4.4) + style.room_for(names) * is_named
    figure, (axes,) = style.panels(1, size=(side + 0.7, side))
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none", aspect="auto")
    figure.colorbar(image, label="Share of the true class (%)", shrink=0.8)
    axes.set(xlabel="Predicted class", ylabel="True class", title=style.wrapped(title))
    if is_named:
        style.name_classes(axes, names)
        axes.set_yticks(range(len(names)), style.class_labels(names))
    for (true, predicted), share in np.ndenumerate(shares):
        if len(names) <= NUMBERED_CLASSES and share > 0.5:
            ink = "white" if share > 55 else "black"
            axes.text(predicted, true, f"{share:.0f}", ha="center", va="center", color=ink, size=7)
    return figure
