"""Parts from outside, by config."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import write_classes
from sklearn.metrics import top_k_accuracy_score
from toys import EXAMPLES, REPLAYING, SHORT, logged, results, write_files

from rcl import check
from rcl.base.errors import UserError
from rcl.config.build import build_experiment, experiment_on
from rcl.config.loading import load_config
from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import rehearse
from rcl.data.digits import digits_lt
from rcl.models.saved import load_model
from rcl.predict import predict

OWN = ["backbone=perceptron", "head=dropout", "augmentation=drop_pixels", "schedule=exponential"]
FAULTY = """
    from torch import nn

    def maps(): return nn.Identity()
    def colour(): return nn.Sequential(nn.Conv2d(3, 4, 1), nn.Flatten())
    def text(**_): return "net"
    def seven(features): return nn.Linear(features, 7)
    def halved(images): return images[:, ::2]
    def negative(epoch, epochs): return -1
    def listed(logits, targets): return [1, 2]
    def fixed(): return None
"""


@pytest.mark.parametrize("sweep", [[], ["-m"]], ids=["single", "launched"])
def test_a_run_of_own_parts_only(command, sweep):
    parts = [*OWN, "dataset=all_digits", "metrics=top2", "metrics.top2.k=3", "backbone.hidden=9"]
    done = command(*sweep, "-cd", EXAMPLES, "strategy=er", *parts, "epochs=2", "report=false")
    assert done.status == 0, done.err
    ((folder,), (result,)) = Path("outputs").glob("all_digits*"), results()

    stored = np.load(folder / "predictions.npz")
    expected = top_k_accuracy_score(stored["truth"].argmax(1), stored["logits"], k=3)
    assert result["summary"]["top2"] == result["metrics"]["top2"][-1] == pytest.approx(expected)
    assert result["metrics"]["top2"][0] == 1  # of two classes
    steps = -(-result["stream"]["tasks"][0]["train"] // 32)
    assert logged(folder, "lr")[1, 2] == pytest.approx(0.03 * 0.1 ** (1 - 1 / (2 * steps)))
    net = load_model(folder / "model.pt", config_dir=EXAMPLES)
    assert (net.features, net.sha256()) == (9, result["weights_sha256"])


def test_own_parts_pass_the_checks(capsys):
    assert check.main(["-cd", str(EXAMPLES), "strategy=finetune", *OWN]) == 0
    assert "backbone=perceptron" in capsys.readouterr().out


def test_a_file_may_name_a_part_and_the_command_line_wins(tmp_path):
    write_files(
        tmp_path, {"tuned/er/digits_lt.yaml": "# @package _global_\naugmentation: drop_pixels"}
    )

    def chosen(*typed):
        return load_config("strategy=er", *typed, config_dir=[EXAMPLES, tmp_path])["augmentation"]

    assert chosen("augmentation.share=0.5")["share"] == 0.5
    assert chosen("augmentation=flip") == "flip"
    assert chosen("augmentation=resized_crop").keys() == {
        *("_target_", "name", "scale", "ratio", "padding", "flip")
    }


def test_a_protocols_width_does_not_reach_a_backbone_without_one(command):
    quick = ["dataset=cifar10_lt", "protocol=quick", "backbone=perceptron"]
    assert "width" not in load_config(*quick, config_dir=EXAMPLES)["backbone"]


@pytest.mark.parametrize("strategy", REPLAYING)
def test_a_users_buffer_serves_every_replay_method(strategy):
    shorter = ["strategy.anchor_steps=1"] * (strategy == "hal")
    settings = ["buffer=farthest_first", "buffer.size=9", "epochs=1", "batch_size=4", *shorter]
    config = load_config(f"strategy={strategy}", *settings, config_dir=EXAMPLES)
    learner = rehearse(experiment_on(single_label_stream(), config))
    assert len(learner.buffer) == 9
    assert learner.buffer.draw().columns["features"].norm(dim=1).tolist() == pytest.approx([1] * 4)


@pytest.mark.parametrize("strategy", ["icarl", "gem", "agem", "fdr"])
def test_so_does_one_that_stores_in_each_step(strategy, tmp_path):
    write_files(
        tmp_path, {"buffer/own.yaml": "_target_: rcl.buffers.reservoir.Reservoir\nonce: false"}
    )
    settings = ["buffer=own", "buffer.size=9", "epochs=1", "batch_size=4"]
    config = load_config(f"strategy={strategy}", *settings, config_dir=tmp_path)
    learner = rehearse(experiment_on(single_label_stream(), config))
    assert (int(learner.policy.offers), len(learner.buffer)) == (35, 9)


@pytest.mark.parametrize(
    ("group", "file", "message"),
    [
        ("backbone", "_target_: faulty.maps", "[images, features]"),
        ("backbone", "_target_: faulty.colour", "cannot take an input of shape [2, 1, 8, 8]"),
        ("backbone", "_target_: faulty.text", "gives a str"),
        ("backbone", "_target_: faulty.maps\ndepth: 3", "unexpected keyword argument 'depth'"),
        ("backbone", "_target_: faulty.nothing", "faulty has no nothing"),
        ("backbone", "_target_: nowhere.net", "names no module"),
        ("backbone", "depth: 3", "backbone._target_"),
        ("head", "_target_: faulty.seven", "7 logits, and there are 10 classes"),
        ("augmentation", "_target_: faulty.halved", "must keep the shape"),
        ("augmentation", "_target_: faulty.halved\nsize: 3", "argument 'size'"),
        ("schedule", "_target_: faulty.negative", "at least 0"),
        ("metrics", "_target_: faulty.listed", "Return one number"),
        ("dataset", "_target_: faulty.fixed", "traits: {labels"),
        ("dataset", "_target_: faulty.fixed\ntraits: {labels: single_label}", "must give a Stream"),
        ("buffer", "_target_: faulty.text", "must give a Policy"),
        ("callbacks", "_target_: faulty.text", "no callback"),
        ("logger", "_target_: faulty.text", "no logger"),
    ],
)
def test_a_faulty_part_is_a_line_or_two(command, group, file, message):
    write_files("mine", {"faulty.py": FAULTY, f"{group}/bad.yaml": file})
    status, _, err = command("-cd", "mine", "strategy=er", f"{group}=bad", "epochs=1")
    assert (status, message in err, len(err.splitlines()) <= 2) == (2, True, True), err


def test_a_model_of_own_parts_predicts_and_continues_with_its_config_dir(command):
    write_classes(Path("first"), {"a": 10, "b": 10})
    write_classes(Path("later"), {"c": 10})
    data = ["dataset=folder", "dataset.path=first", "dataset.image_size=8", "epochs=2"]
    assert command("-cd", EXAMPLES, "strategy=er", *OWN, "backbone.hidden=9", *data).status == 0
    (run,) = Path("outputs").iterdir()
    with pytest.raises(UserError, match="--config-dir"):
        predict(run, "first")
    assert len(list(predict(run, "first", config_dir=EXAMPLES))) == 20

    done = command(
        "-cd", EXAMPLES, "dataset=folder", "dataset.path=later", f"continue_from={run}", "out=next"
    )
    assert done.status == 0, done.err
    (first,), (second,) = results(), results("next")
    for key in ("backbone", "head", "augmentation", "schedule"):
        assert second["config"][key] == first["config"][key]


@pytest.mark.parametrize(
    "forged",
    [
        {"_target_": "planted.build"},
        {"_target_": "os.system", "command": "true"},
        {"_target_": "own_parts.load_digits"},
        {"_target_": "own_parts.perceptron", "hidden": "planted.build"},
    ],
    ids=str,
)
def test_nothing_in_a_runs_folder_chooses_code(command, forged):
    shutil.copytree(EXAMPLES, "mine")
    command("-cd", "mine", *SHORT, "out=mine/outputs")
    (run,) = Path("mine/outputs").iterdir()
    write_files("mine", {"planted.py": "def build(): pass"})
    write_files(run, {"config.yaml": "backbone: {_target_: planted.build}"})
    torch.save(torch.load(run / "model.pt") | {"backbone": forged}, run / "model.pt")
    with pytest.raises(UserError, match="--config-dir"):
        load_model(run / "model.pt", config_dir="mine")
    assert "planted" not in sys.modules


def test_a_backbone_file_may_freeze_and_normalise(tmp_path):
    file = (
        "_target_: own_parts.perceptron\nhidden: 4\nfrozen: true\nmean: [0, 0, 0]\nstd: [1, 1, 2]"
    )
    write_files(tmp_path, {"backbone/fixed.yaml": file})
    config = load_config("backbone=fixed", config_dir=[EXAMPLES, tmp_path])
    net = build_experiment(config).learner().net
    assert (net.std.tolist(), net.backbone.stages[0][1].in_features) == ([1, 1, 2], 3 * 64)
    assert not any(weight.requires_grad for weight in net.backbone.parameters())
    assert net.score(digits_lt().train.images[:2]).shape == (2, 10)
