"""Patches and heat maps through the commands, on pictures with small marks of known places."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kept import all_bytes, assert_alike, assert_same, fit_of
from pictures import write_table
from PIL import Image
from sklearn.metrics import average_precision_score

from rcl import Classifier
from rcl.classifier.kept import KeptModel
from rcl.data.images.decode import Reading
from rcl.prediction.heat_maps import heat_layer
from rcl.prediction.predictor import Predictor

MARKS = {"<red>": (255, 0, 0), "green/lime": (0, 255, 0)}
FORM = ("--backbone", "convnet", "--image-size", 32)


def write_scenes(name, numbers, single=False):
    """Returns the table, and for each file where its marks are, as shares of the side."""
    Path("images").mkdir(exist_ok=True)
    places = {}
    for number in numbers:
        random = np.random.RandomState(number)
        pixels = random.randint(110, 140) + random.randint(-10, 10, (32, 32, 3))
        shown = [[*MARKS][number % 2]] if single else [m for m in MARKS if random.rand() < 0.4]
        file, own = Path(f"images/{number}.png").absolute(), {}
        for mark, cell in zip(shown, random.permutation(64), strict=False):
            top, left = 4 * (cell // 8), 4 * (cell % 8)
            pixels[top : top + 4, left : left + 4], own[mark] = MARKS[mark], (cell // 8, cell % 8)
        Image.fromarray(pixels.astype(np.uint8)).save(file)
        places[file] = own
    lines = [[file, "|".join(own) or "No Finding"] for file, own in places.items()]
    return write_table(name, ["path", "label"], *lines), places


def share_found(predictor, places):
    hits = []
    for explanation in predictor.explain([*places]):
        for mark, place in places[explanation.source].items():
            hottest = np.unravel_index(explanation.heat[mark].argmax(), (8, 8))
            hits.append(np.abs(np.subtract(hottest, place)).max() <= 1)
    return np.mean(hits)


def test_a_multi_label_model_scores_its_patches_through_every_interface(rcl):
    rcl("learn", "m", write_scenes("a.csv", range(200))[0], *FORM)
    places = write_scenes("b.csv", range(200, 280))[1]
    assert fit_of("m").patch_scales.all()
    assert share_found(Predictor("m"), places) > 0.9
    answers = rcl.answers("m", *places)
    scores = np.array([[float(row[mark]) for mark in MARKS] for row in answers])
    truth = [[mark in own for mark in MARKS] for own in places.values()]
    assert average_precision_score(truth, scores) > 0.97
    assert Classifier.load("m").predict_proba([*places]) == pytest.approx(scores, abs=0.02)
    rcl("calibrate", "m", "--out", "m.pt")
    assert_alike(rcl.answers("m.pt", *places), answers, 0.02)


@pytest.mark.slow
def test_a_run_scores_its_patches_in_one_pass_and_exports_them(rcl):
    labels, places = write_scenes("a.csv", range(250))
    data = ("dataset=table", f"dataset.path={labels}", "dataset.image_size=32", "backbone=convnet")
    rcl("run", *data, "precision=fp32", "out=with")
    rcl("run", *data, "precision=fp32", "out=without", "strategy.patches=false")
    own, plain = (Predictor(next(Path(out).glob("table-*"))) for out in ("with", "without"))
    result = own.folder.read_result()
    used = result["stream"]["tasks"][0]["train"] + len(own.scored()["logits"])
    assert result["cost"]["embedded_images"] == used
    assert own.net.patch_head.patch_scales.all()
    assert average_precision_score(own.scored()["truth"], own.scored()["logits"]) > 0.97
    assert share_found(own, places) > 0.9
    rcl("export", own.folder.path, "m.onnx")
    assert "no heat maps" in rcl.refusal("predict", plain.folder.path, "images", "--heat-maps", "h")


def test_patches_are_merged_and_forgotten_like_features(rcl):
    rcl("learn", "all", write_scenes("all.csv", range(200))[0], *FORM)
    rcl("learn", "m", write_scenes("a.csv", range(100))[0], *FORM)
    rcl("learn", "site", write_scenes("b.csv", range(100, 200))[0], *FORM)
    rcl("share", "site", "site.sums")
    rcl("merge", "m", "site.sums")
    merged, whole = (KeptModel(m).refitted()[0].patches.poolings.moments()[0] for m in ("m", "all"))
    assert merged.scatter.numpy() == pytest.approx(whole.scatter.numpy(), abs=1e-3)

    with KeptModel("all").reading() as ledger:
        grids = {grid[500:900] for (grid,) in ledger.execute("SELECT grid FROM patches")}
    before = all_bytes("all")
    assert sum(grid in before for grid in grids) == 200
    rcl("forget", "all", "b.csv")
    rcl("forget", "m", "--source", "site")
    after = all_bytes("all", "cache")
    assert sum(grid in after for grid in grids) == 100
    assert_same("all", "m")


def test_predict_writes_heat_maps_and_replaces_only_its_own(rcl):
    labels, places = write_scenes("a.csv", range(60), single=True)
    rcl("learn", "m", labels, *FORM)
    assert not fit_of("m").patch_scales.any()
    files = [*places][:10]
    for _ in range(2):
        answers = rcl.answers("m", *files, files[0], "--heat-maps", "maps")
    assert len({row["heat_maps"] for row in answers}) == len([*Path("maps").iterdir()]) == 11
    for row, file in zip(answers, files, strict=False):
        ((top, left),) = places[file].values()
        levels = np.asarray(Image.open(row["heat_maps"]).convert("L").resize((8, 8), Image.BOX))
        own = np.asarray(Image.open(file).convert("L").resize((8, 8), Image.BOX))
        assert (levels / own)[top, left] > np.median(levels / own) + 0.2
    Path(answers[0]["heat_maps"]).write_text("mine")
    assert "would be overwritten" in rcl.refusal("predict", "m", files[0], "--heat-maps", "maps")
    assert "among the images" in rcl.refusal("predict", "m", "images", "--heat-maps", "images/maps")
    rcl("review", "m", write_scenes("b.csv", [99], single=True)[1].popitem()[0], "--out", "page")
    assert 'class="heat"' in Path("page/index.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("fit", "row", "column"),
    [("stretch", 36.25, 65), ("pad", 25, 65), ("crop", 36.25, 46.25), ("halfway", 32.5, 65)],
)
def test_a_heat_map_lies_where_the_model_saw_it(fit, row, column):
    """The picture is four times as wide as tall, so it fills rows 30 to 49 of the padded 80."""
    heat = np.zeros((8, 8), np.float32)
    heat[2, 6] = 1
    layer = np.asarray(heat_layer(heat, Reading(aspect=4), fit, 80)).astype(float)
    centre = np.argwhere(layer[:, :, 0] == 255).mean(0) + 0.5
    assert centre.tolist() == pytest.approx([row, column], abs=1.5)


def test_predicting_with_a_kept_model_imports_no_torch(rcl):
    rcl("learn", "m", write_scenes("a.csv", range(40), single=True)[0], *FORM)
    program = "import sys; from rcl.__main__ import main; main(); sys.exit('torch' in sys.modules)"
    arguments = ["predict", "m", "images", "--unknown", "0.1", "--heat-maps", "maps"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 41)
