import io
import json
import shutil

import matplotlib.style
import numpy as np
import pytest
from PIL import Image
from reporting.test_formats import Page
from reporting.test_records import (
    STORED_RESULT,
    TEMPLATE,
    config_of,
    save_multi_label,
    save_seeds,
)
from sklearn.metrics import confusion_matrix

from rcl.reporting import write_report
from rcl.reporting.figures import classes, curves, embedding, gallery, memory, style
from rcl.reporting.figures.scene import Scene
from rcl.reporting.pooling import pool
from rcl.reporting.reading import read_records


def scene_of(folder):
    records = read_records(folder)
    benchmarks = pool(records.runs)
    return Scene(benchmarks[0], style.method_looks(benchmarks), records)


@pytest.fixture(scope="module")
def stored():
    return scene_of(STORED_RESULT.parent)


def test_every_figure_is_written_and_lies_inside_the_page(tmp_path):
    shutil.copytree(STORED_RESULT.parent, tmp_path / "stored")
    for ratio in (0.05, 0.1):
        save_seeds(tmp_path, r"_$\broken$", [0.1, 0.2], {"imbalance_ratio.value": ratio})
    with matplotlib.style.context({"text.usetex": True}):
        report = write_report(tmp_path)
    names = {"by-ratio", "bwt", "after-each-task", "per-task", "labels", "head-to-tail"}
    names |= {"confusion", "buffer", "tsne", "tsne-classes"}
    for name in names:
        path = report.page.parent / "figures" / f"digits_lt-paper-{name}.png"
        assert np.asarray(Image.open(io.BytesIO(path.read_bytes())).convert("L")).std() > 10
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    sources = Page(report.page.read_text()).sources
    assert [source[:22] for source in sources] == ["data:image/png;base64,"] * len(names)
    assert report.skipped == []


def test_the_score_after_each_task_averages_to_the_records_own_figure(stored):
    axes = curves.after_each_task(stored).figure.axes[0]
    (line,) = axes.lines
    assert axes.get_xticks().tolist() == list(line.get_xdata())
    assert list(line.get_xdata()) == [2, 4, 6, 8, 10]
    assert np.mean(line.get_ydata()) == pytest.approx(
        100 * TEMPLATE["summary"]["average_incremental"]
    )


def test_the_confusion_matrix_is_scikit_learns(stored):
    with np.load(STORED_RESULT.with_name("predictions.npz")) as saved:
        truth, predicted = saved["truth"].argmax(1), saved["logits"].argmax(1)
    drawn = classes.confusion(stored).figure.axes[0].images[0].get_array()
    assert np.allclose(drawn, 100 * confusion_matrix(truth, predicted, normalize="true"))


def test_the_buffers_make_up_sums_each_tasks_classes(stored):
    (run,) = stored.benchmark.finished
    assert memory.stored_by_task(run)[:, -1].tolist() == [10, 9, 6, 3, 2]


def test_tsne_keeps_the_stored_images_of_a_large_task(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "EMBEDDED_IMAGES", 30)
    taken = np.arange(200) >= 190
    features = np.random.default_rng(0).normal(size=(200, 4)) + 50 * taken[:, None]
    np.savez(tmp_path / "features.npz", format=1, features=features, stored=taken)
    points, marked, tally = memory.embedded(tmp_path / "features.npz")
    assert (len(points), marked.sum(), tally) == (30, 10, "10 of 200 stored")
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag([np.inf] * 30)
    assert (marked[distances.argmin(1)] == marked).all()


def manifest_of(*tasks):
    entries = [{"classes": c, "domain": "A", "train": 9, "positives": p} for c, p in tasks]
    return {"format": 1, "class_names": ["a", "b", "c"], "tasks": entries}


def test_classes_go_from_head_to_tail_whatever_their_order_in_the_stream(tmp_path):
    manifest = manifest_of((["a", "b"], [1, 9, 0]), (["c"], [0, 0, 5]))
    parts = {"stream.tasks": manifest["tasks"], "per_class.class_il": [[0.1, 0.9], [0.5]]}
    (path,) = save_seeds(tmp_path, "er", [0.5], parts=parts)
    (path / "stream.json").write_text(json.dumps(manifest))
    (axes,) = classes.head_to_tail(scene_of(tmp_path)).figure.axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["b", "c", "a"]
    assert list(axes.lines[0].get_ydata()) == [90, 50, 10]


def test_a_multi_label_stream_shows_its_hidden_share_and_each_tasks_f1(tmp_path):
    path = save_multi_label(tmp_path, config_of("rclp"), 0.5)
    save_multi_label(tmp_path, config_of("joint"), 0.9, {"matrices.f1": [[None, 0.9]]})
    manifest = manifest_of((["a", "b"], [4, 2, 2]), (["c"], [6, 3, 1]))
    (path / "stream.json").write_text(json.dumps(manifest))
    scene = scene_of(tmp_path)
    titles = [axes.get_title() for axes in classes.label_frequency(scene).figure.axes]
    assert titles == ["Task 1, A\n25% hidden", "Task 2, A\n90% hidden"]
    drawn = [
        [line.get_xydata().tolist() for line in a.lines] for a in curves.per_task(scene).figure.axes
    ]
    assert drawn == [[[[1, 0.8], [2, 0.6]]]]  # the last task would have a single point


def test_a_method_keeps_its_colour_and_no_two_look_alike(tmp_path):
    for number in range(19):
        save_seeds(tmp_path / "many", f"method{number}", [0.5])
    for folder in ("many", "few"):
        save_seeds(tmp_path / folder, "pbr", [0.5])
    many, few = scene_of(tmp_path / "many"), scene_of(tmp_path / "few")
    assert many.looks["PBR"] == few.looks["PBR"]
    assert len(set(many.looks.values())) == 20


@pytest.mark.parametrize(
    ("name", "painter"),
    [
        ("predictions.npz", classes.confusion),
        ("stream.json", classes.label_frequency),
        ("buffer_counts.json", memory.make_up),
        ("features_task1.npz", memory.stored_images),
    ],
)
def test_a_damaged_side_file_costs_only_its_figure(tmp_path, name, painter):
    path = shutil.copytree(STORED_RESULT.parent, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:200])
    scene = scene_of(tmp_path)
    lot = gallery.draw_lot(scene.benchmark, scene.methods, [painter])
    assert lot.pictures == []
    assert [str(path) in message for message in lot.skipped] == [True]


def test_tsne_by_class_gives_each_class_one_colour(stored):
    figure = embedding.by_class(stored).figure
    positive = np.load(STORED_RESULT.with_name("features_task1.npz"))["positive"]
    colours = figure.axes[0].collections[0].get_facecolors()
    counts = np.unique(colours, axis=0, return_counts=True)[1]
    assert sorted(counts) == sorted(positive.sum(0)[:2])
    # The last two tasks have too few images to be drawn.
    assert [text.get_text() for text in figure.legends[0].texts] == list("012345")


def test_a_stream_of_one_task_has_no_curve(tmp_path):
    save_seeds(tmp_path, "er", [0.5], parts={"matrices.class_il": [[0.5]]})
    scene = scene_of(tmp_path)
    assert [paint(scene) for paint in (curves.after_each_task, curves.per_task)] == [None, None]
