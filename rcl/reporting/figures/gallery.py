"""Draw every figure that the records allow."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence

import matplotlib.style
from joblib import Parallel, cpu_count, delayed

from rcl.reporting.figures import classes, curves, embedding, memory
from rcl.reporting.figures.picture import Drawing, Lot, rendered
from rcl.reporting.figures.scene import Scene
from rcl.reporting.figures.style import SETTINGS, Look, method_looks
from rcl.reporting.pooling import Benchmark
from rcl.reporting.reading import Records

Painter = Callable[[Scene], Drawing | None]
# In the page's order, and in lots that take about as long as each other.
LOTS: Sequence[Sequence[Painter]] = (
    (
        *(curves.by_ratio, curves.backward_transfer),
        *(curves.after_each_task, curves.map_after_each_task, curves.per_task),
    ),
    (classes.label_frequency, classes.head_to_tail, classes.confusion, memory.make_up),
    (memory.stored_images, embedding.by_class),
)
# Below both of these, starting a process costs more than it saves.
MANY_RUNS, MANY_BENCHMARKS = 300, 3
MOST_PROCESSES = 8


def start_drawing(benchmarks: Sequence[Benchmark]) -> Iterator[Lot]:
    """A large report's figures are drawn in other processes, while the caller makes the tables."""
    looks, drawable = method_looks(benchmarks), [b for b in benchmarks if b.finished]
    jobs = [delayed(draw_lot)(benchmark, looks, lot) for benchmark in drawable for lot in LOTS]
    runs = sum(len(benchmark.finished) for benchmark in drawable)
    is_large = runs >= MANY_RUNS or len(drawable) >= MANY_BENCHMARKS
    processes = min(cpu_count(), len(jobs), MOST_PROCESSES) if is_large else 1
    return Parallel(processes, return_as="generator", pre_dispatch="all", batch_size=1)(jobs)


def draw_lot(benchmark: Benchmark, looks: Mapping[str, Look], painters: Sequence[Painter]) -> Lot:
    scene, pictures = Scene(benchmark, looks, Records()), []
    # From the default style, as a user's own might send class names through TeX.
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for paint in painters:
            with scene.records.skipping_damage():
                if drawing := paint(scene):
                    pictures.append(rendered(drawing, benchmark.name))
    return Lot(benchmark.name, pictures, scene.records.skipped)
