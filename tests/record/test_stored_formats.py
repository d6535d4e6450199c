"""What each format stored keeps opening. The files under fixtures/ are never made again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import EXAMPLES, Listener, experiment, logged, results, train
from training.test_continuing import DIGITS, origins, prepared, write_digits

from rcl.base.errors import UserError
from rcl.base.tensor_files import load_tensors
from rcl.conformance.toys import single_label_stream
from rcl.data.digits import digits_lt
from rcl.models.addition import described_additions
from rcl.models.saved import load_model
from rcl.prediction.predictor import Predictor
from rcl.record.migrations import STATE_FORMAT
from rcl.record.migrations.state import migrate_strategy

STORED = Path(__file__).parents[1] / "fixtures" / "format1"
# The sweep that made them, with seed=0 finished and seed=1 stopped in its third task.
ARGUMENTS = ["strategy=pbr", "epochs=2", "backbone.width=8", "precision=fp32", "threads=1"]
ARGUMENTS += ["dataset.head_size=20", "momentum=0.5", "buffer.rank=uncertainty", "report=false"]


def stored(name):
    return next(STORED.glob(f"*seed0*/{name}"))


def test_a_finished_run_is_skipped_and_a_stopped_one_resumes(command):
    shutil.copytree(STORED, "outputs")
    status, out, _ = command("-m", *ARGUMENTS, "seed=0,1")
    assert status == 0
    assert "1 done, 1 to run" in out
    assert "Resuming in task 3, after step 11." in out
    assert [result["cost"]["steps"] for result in results()] == [16, 16]
    (job_list,) = Path("outputs/sweeps").glob("*.json")
    before = json.loads((STORED / "sweeps" / job_list.name).read_bytes())["jobs"]
    assert all(Path("outputs", job["folder"], "result.json").exists() for job in before)


def test_the_model_gives_the_stored_predictions():
    net, predictions = load_model(stored("model.pt")), np.load(stored("predictions.npz"))
    assert net.sha256() == results(STORED)[0]["weights_sha256"]
    logits = net.score(digits_lt().scored["default"].images)
    assert logits.numpy() == pytest.approx(predictions["logits"], abs=1e-3)


def test_the_strategys_state_agrees_with_the_stored_counts():
    state = load_tensors(stored("strategy.pt"), STATE_FORMAT)
    counts = json.loads(stored("buffer_counts.json").read_bytes())["counts"]
    assert state["buffer"]["values"].sum(0).tolist() == counts[-1]


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    torch.save({"format": 99}, tmp_path / "model.pt")
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        load_model(tmp_path / "model.pt")


def test_the_kept_features_agree_with_the_stored_counts():
    kept = np.load(stored("features_task5.npz"))
    counts = json.loads(stored("buffer_counts.json").read_bytes())["counts"]
    assert kept["positive"][kept["stored"]].sum(0)[8:].tolist() == counts[-1][8:]


def test_a_format_2_model_gives_its_predictions_and_can_be_continued(tmp_path):
    (run,) = STORED.with_name("format2").iterdir()
    predictions, files = np.load(run / "predictions.npz"), origins(run)
    rows = [int(files[number][0].stem) for number in predictions["ids"]]
    logits = load_model(run / "model.pt").score(torch.from_numpy(DIGITS.images[rows]))
    assert logits.numpy() == pytest.approx(predictions["logits"], abs=1e-3)

    data = write_digits(tmp_path / "photos", [2, 3])
    train(prepared(data, f"continue_from={run}", "seed=5"), tmp_path / "next")
    splits = {file.name: split for file, split in origins(tmp_path / "next")}
    assert all(splits[file.name] == split for file, split in files)


def test_a_format_1_run_can_be_continued(tmp_path):
    data, first = write_digits(tmp_path / "photos", [0, 9]), stored("model.pt").parent
    result = train(prepared(data, f"continue_from={first}", "epochs=1"), tmp_path / "next")
    assert [len(row) for row in result["matrices"]["class_il"]] == [5, 6]


# A finished run of the growing example, and one of the balanced stage that stopped in that stage.
FORMAT_3 = STORED.with_name("format3")
FORMAT_3_ARGUMENTS = ["-cd", EXAMPLES, "epochs=1", "backbone.width=8", "dataset.tasks=2"]
FORMAT_3_ARGUMENTS += ["dataset.head_size=20", "buffer.size=10", "precision=fp32", "threads=1"]


def test_a_format_3_model_with_an_addition_gives_its_predictions():
    (run,) = FORMAT_3.glob("*growing*")
    net, predictions = load_model(run / "model.pt"), np.load(run / "predictions.npz")
    logits = net.score(digits_lt().scored["default"].images)
    assert len(net.additions) == 1
    assert logits.numpy() == pytest.approx(predictions["logits"], abs=1e-3)


def test_a_format_2_checkpoint_resumes_within_its_stage(command):
    shutil.copytree(FORMAT_3, "outputs")
    assert (
        "Resuming in task 1, after step 7."
        in command(*FORMAT_3_ARGUMENTS, "strategy=balanced_stage").out
    )
    assert command(*FORMAT_3_ARGUMENTS, "strategy=balanced_stage", "out=whole").status == 0
    resumed, whole = (next(Path(out).glob("*balanced*")) for out in ("outputs", "whole"))
    name = "loss/balance/classification"
    assert logged(resumed, name) == pytest.approx(logged(whole, name), rel=1e-3)


def test_a_format_4_model_of_several_layers_gives_its_predictions_and_can_be_continued(tmp_path):
    (run,) = STORED.with_name("format4").glob("*bda*")
    net, predictions = load_model(run / "model.pt"), np.load(run / "predictions.npz")
    logits = net.score(digits_lt().scored["default"].images)
    assert net.head_spec.layers == "several"
    assert logits.numpy() == pytest.approx(predictions["logits"], abs=0.01)

    data = write_digits(tmp_path / "photos", [0, 9])
    result = train(prepared(data, f"continue_from={run}"), tmp_path / "next")
    assert result["summary"]["class_il"] > 0.6


@pytest.mark.parametrize("version", [4, 6])
def test_a_calibrated_model_gives_its_answers(version):
    folder = STORED.with_name(f"format{version}") / "calibrated"
    expected = json.loads((folder / "answers.json").read_bytes())
    answers = list(Predictor(folder / "digits.pt", unknown=0.05).predict(DIGITS.images[:20]))
    assert [[*answer.classes] for answer in answers] == expected["classes"]
    assert [answer.scores["two"] for answer in answers] == pytest.approx(expected["two"], abs=1e-3)
    assert [answer.typicality for answer in answers] == pytest.approx(
        expected["typicality"], abs=0.02
    )


def test_a_model_with_patches_gives_its_scores():
    folder = STORED.with_name("format7") / "patches"
    answers = Predictor(folder / "digits.pt").predict(DIGITS.images[:20])
    expected = json.loads((folder / "answers.json").read_bytes())
    assert [answer.scores["two"] for answer in answers] == pytest.approx(expected["two"], abs=0.02)


# Each holds a finished run's model and predictions, and that run as it stopped in its second task.
BY_STRATEGY = sorted([*STORED.parent.glob("format4/heads/*"), *STORED.parent.glob("format5/*")])
STOPPED = [folder for folder in BY_STRATEGY if (folder / "checkpoint.pt").exists()]


def toy_run(name):
    small = ["strategy.features=32"] if name in ("ranpac", "air", "l3a") else []
    small += {"air": ["strategy.ridge=0.1"], "l3a": ["strategy.ridge=1000"]}.get(name, [])
    stream = None if name == "l3a" else single_label_stream(((8, 6), (5, 4)))
    return experiment(name, name == "l3a", *small, epochs=1, stream=stream)


@pytest.mark.parametrize("folder", BY_STRATEGY, ids=lambda folder: folder.name)
def test_each_kind_of_head_gives_its_stored_logits(folder):
    images = torch.cat([part.images for part in toy_run(folder.name).stream.scored.values()])
    logits = load_model(folder / "model.pt").score(images).numpy()
    assert logits == pytest.approx(np.load(folder / "predictions.npz")["logits"], 1e-3, 1e-3)


@pytest.mark.parametrize("folder", STOPPED, ids=lambda folder: folder.name)
def test_each_kind_of_state_resumes_to_its_stored_logits(folder, tmp_path):
    told, stopped = Listener(), shutil.copytree(folder, tmp_path / "run")
    train(toy_run(folder.name), stopped, told)
    assert any("Resuming in task 2" in line for line in told.lines)
    resumed, expected = (np.load(run / "predictions.npz")["logits"] for run in (stopped, folder))
    assert resumed == pytest.approx(expected, abs=0.01 * float(np.abs(expected).max()))


def test_a_model_names_its_additions_without_an_import_path():
    (folder,) = STORED.with_name("format5").iterdir()
    for file in (folder / "model.pt", STORED.parent / "format4/heads/blp_turns/model.pt"):
        assert described_additions(load_model(file).state_dict())[0] == ("FourViews", {})


def test_a_model_that_travels_alone_knows_how_it_was_scored(tmp_path):
    stream = single_label_stream()
    train(experiment(stream=replace(stream, tasks=stream.tasks[:2]), batch_size=5), tmp_path)
    (tmp_path / "result.json").unlink()
    predictor = Predictor(tmp_path / "model.pt")
    assert predictor.trained.tolist() == [True] * 4 + [False] * 2
    assert predictor.net.pass_size == 4 * 5


def test_an_earlier_model_learns_that_from_the_result_beside_it(tmp_path):
    (run,) = STORED.with_name("format4").glob("*bda*")
    beside, alone = Predictor(run), Predictor(shutil.copy(run / "model.pt", tmp_path))
    assert (beside.net.pass_size, beside.took_steps) == (4 * 16, False)
    assert (alone.net.pass_size, alone.took_steps) == (128, True)


def test_the_first_releases_gram_matrix_of_ranpac_becomes_a_sum_over_images():
    features, members = torch.rand(17, 5), torch.eye(2)[[0] * 9 + [1] * 8].T
    sides = torch.stack([members, 1 - members])
    sums, counts = sides @ features, sides.sum(2, keepdim=True)
    means = sums[0] / counts[0]
    deviations = features - members.T @ means
    gram = 2 * deviations.T @ deviations / 17 + means.T @ means
    state = migrate_strategy({"sums": sums, "counts": counts, "gram": gram}, 1, multi_label=False)
    assert state["moments"]["images"] == 17
    torch.testing.assert_close(state["moments"]["scatter"], features.T @ features)
