import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from toys import Crash, CrashAt, fingerprint, train

from rcl.base.errors import UserError
from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.config.pairing import shipped_with
from rcl.data.digits import read_digits
from rcl.data.labels import OBSERVED, UNKNOWN
from rcl.models.saved import load_model

DIGITS = read_digits()
SMALL = ("backbone=convnet", "backbone.width=8", "dataset.image_size=8", "dataset.channels=1")
STEPS = ("epochs=2", "lr=0.01", "batch_size=8", "augmentation=none", "precision=fp32")
BY_STRATEGY = {"bda": (), "ncm": (), "ranpac": ("strategy.features=64",), "finetune": STEPS}


def write_digits(folder, digits, rows=slice(0, 15)):
    for digit in digits:
        (folder / str(digit)).mkdir(parents=True, exist_ok=True)
        for row in np.flatnonzero(DIGITS.classes == digit)[rows]:
            Image.fromarray(DIGITS.images[row, ..., 0]).save(folder / str(digit) / f"{row}.png")
    return folder


def prepared(data, *overrides, dataset="folder"):
    return build_experiment(load_config(f"dataset={dataset}", f"dataset.path={data}", *overrides))


def first_run(tmp_path, strategy):
    data = write_digits(tmp_path / "old", [0, 1, 2])
    settings = BY_STRATEGY.get(strategy, (*STEPS, "buffer.size=12"))
    train(prepared(data, f"strategy={strategy}", *SMALL, *settings), tmp_path / "first")
    return tmp_path / "first"


def origins(run):
    record = json.loads((run / "images.json").read_bytes())
    return [(Path(record["root"], file), split) for _, file, _, split, _ in record["images"]]


def delete_training_images(run):
    for file, split in origins(run):
        if split == "train":
            file.unlink(missing_ok=True)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def derpp(tmp_path_factory):
    return first_run(tmp_path_factory.mktemp("derpp"), "derpp")


@pytest.fixture(scope="module")
def new_data(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("new"), [3, 4])


@pytest.mark.parametrize(
    "strategy", [*shipped_with("traits.continues"), "blp_many", "blp_turns", "blp_pretrained"]
)
def test_a_run_goes_on_without_its_training_images(tmp_path, new_data, strategy):
    first = first_run(tmp_path, strategy)
    delete_training_images(first)
    before, old = contents(first), load_model(first / "model.pt")
    second = prepared(new_data, f"continue_from={first}")
    images, grown = second.stream.scored["default"].images, second.learner().net
    old.bf16 = grown.bf16  # which the processor decides
    assert torch.allclose(grown.score(images)[:, :3], old.score(images), atol=1e-5)

    result = train(second, tmp_path / "second")
    assert result["config"]["strategy"]["name"] == strategy
    assert [task["classes"] for task in result["stream"]["tasks"]] == [[*"012"], [*"34"]]
    (start,), (kept, learned) = result["matrices"]["class_il"]
    assert [start] == json.loads(before["result.json"])["matrices"]["class_il"][-1]
    assert result["summary"]["bwt"] == pytest.approx(kept - start)
    assert learned is not None
    assert contents(first) == before


def test_class_means_over_three_runs_equal_those_of_all_images(tmp_path):
    first = first_run(tmp_path, "ncm")
    more = write_digits(tmp_path / "more", [2, 5], slice(10, 30))  # five of the 2s are known
    train(prepared(more, f"continue_from={first}"), tmp_path / "second")
    shutil.copytree(tmp_path / "old/0", tmp_path / "last/0")
    last = write_digits(tmp_path / "last", [7])
    result = train(
        prepared(last, f"continue_from={tmp_path / 'second'}", "seed=3"), tmp_path / "third"
    )

    splits = {}
    for run in ("first", "second", "third"):
        for file, split in origins(tmp_path / run):
            assert splits.setdefault(file.name, split) == split
    assert None not in [score for task in result["per_class"]["class_il"] for score in task]
    net = load_model(tmp_path / "third/model.pt")
    rows = [
        int(f.stem) for f, s in origins(tmp_path / "second") if (f.parent.name, s) == ("5", "train")
    ]
    features = torch.nn.functional.normalize(net.embed(torch.from_numpy(DIGITS.images[rows])))
    weight = net.head.weight[net.class_names.index("5")]
    cosine = torch.cosine_similarity(weight, features.mean(0), dim=0).item()
    assert cosine == pytest.approx(1, abs=1e-5)  # the runs may have been in bf16


def test_stored_labels_and_logits_grow_with_the_head(derpp, new_data):
    saved = torch.load(derpp / "strategy.pt")["buffer"]
    learner = prepared(new_data, f"continue_from={derpp}", "buffer.size=20").learner()
    stored = learner.buffer.stored
    assert stored.images.equal(saved["images"])
    assert stored.labels.values.equal(torch.cat([saved["values"], torch.zeros(12, 2)], 1))
    assert (stored.labels.states == OBSERVED).all()
    lowest = saved["logits"].amin(1, keepdim=True)
    assert stored.logits.equal(torch.cat([saved["logits"], lowest, lowest], 1))
    assert learner.policy.offers == torch.load(derpp / "strategy.pt")["policy"]["offers"]


def test_a_continued_run_resumes_exactly(derpp, new_data, tmp_path):
    second = prepared(new_data, f"continue_from={derpp}", "checkpoint_seconds=0")
    with pytest.raises(Crash):
        train(second, tmp_path / "broken", CrashAt(2))
    resumed, whole = (train(second, tmp_path / name) for name in ("broken", "whole"))
    assert resumed["matrices"] == whole["matrices"]
    assert fingerprint(tmp_path / "broken") == fingerprint(tmp_path / "whole")


def write_table(folder, rows, columns, domain):
    lines = [f"image,domain,{','.join(columns)}"]
    for file in write_digits(folder, range(4), rows).glob("*/*.png"):
        digit = int(file.parent.name)
        truth = {"odd": digit % 2, "high": digit // 2, "zero": int(digit == 0)}
        lines.append(",".join([str(file), domain, *(str(truth[name]) for name in columns)]))
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


@pytest.mark.parametrize("domain", ["A", "B"])
def test_images_labelled_for_a_new_class_still_score_the_old_ones(tmp_path, domain):
    old = write_table(tmp_path / "a", slice(15), ["odd", "high"], "A")
    first = train(prepared(old, "strategy=ncm", *SMALL, dataset="table"), tmp_path / "first")
    new = write_table(tmp_path / "b", slice(8, 20), ["zero"], domain)
    second = prepared(new, f"continue_from={tmp_path / 'first'}", dataset="table")
    after = train(second, tmp_path / "second")["per_class"]
    assert after["auroc"][0] == pytest.approx(first["per_class"]["auroc"][0])
    assert any(re.match(r"zero +2 ", line) for line in second.stream.messages)


@pytest.mark.parametrize("strategy", ["rclp", "blp"])
def test_a_table_brings_a_new_class_in_a_new_domain(tmp_path, strategy):
    old = write_table(tmp_path / "a", slice(15), ["odd", "high"], "A")
    new = write_table(tmp_path / "b", slice(15, 30), ["zero"], "B")
    settings = (f"strategy={strategy}", *SMALL, *STEPS, "buffer.size=12")
    train(prepared(old, *settings, dataset="table"), tmp_path / "first")
    delete_training_images(tmp_path / "first")
    second = prepared(new, f"continue_from={tmp_path / 'first'}", dataset="table")
    learner, before = second.learner(), load_model(tmp_path / "first/model.pt")
    assert (learner.buffer.stored.labels.states[:, 2] == UNKNOWN).all()
    learner.begin(len(second.stream.past.sizes))
    assert learner.strategy.teacher.head.weight[:2].equal(before.head.weight)
    result = train(second, tmp_path / "second")
    after, images = load_model(tmp_path / "second/model.pt"), second.stream.train.images
    assert not after.thresholds[:2].equal(before.thresholds)
    assert after.decide(images)[:, :2].sum(0).equal(before.decide(images).sum(0))
    assert None not in [result["per_domain"][domain]["auroc"] for domain in "AB"]


def test_old_classes_without_test_images_have_no_score(tmp_path, new_data):
    first = first_run(tmp_path, "ncm")
    shutil.rmtree(tmp_path / "old")
    result = train(prepared(new_data, f"continue_from={first}"), tmp_path / "second")
    assert [score is None for row in result["matrices"]["class_il"] for score in row] == [1, 1, 0]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("strategy=er", "trained with strategy=derpp"),
        ("strategy=icarl", "cannot go on"),
        ("buffer.size=5", "buffer.size=12 or more"),
        ("backbone.width=16", "backbone.width=8"),
        ("continue_from=nowhere", "no finished run"),
    ],
)
def test_what_cannot_continue_is_refused(derpp, new_data, override, message):
    with pytest.raises(UserError, match=message):
        prepared(new_data, f"continue_from={derpp}", override).learner()


class Planted:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_nothing_in_someone_elses_folder_is_executed(derpp, new_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text("open('ran', 'w')")
    run = Path(shutil.copytree(derpp, "theirs"))
    result = json.loads((run / "result.json").read_bytes())
    result["config"]["loss"]["_target_"] = "planted.Loss"
    result["config"]["strategy"]["alpha"] = "${oc.env:HOME}"
    (run / "result.json").write_text(json.dumps(result))
    assert prepared(new_data, f"continue_from={run}").strategy.alpha == 0.1
    torch.save({"format": 1, "buffer": Planted()}, run / "strategy.pt")
    with pytest.raises(UserError, match=r"Cannot read .*strategy\.pt"):
        prepared(new_data, f"continue_from={run}").learner()
    assert not Path("ran").exists()
