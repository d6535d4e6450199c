"""A backbone in 8 bits, against the same one in fp32."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kept import TINY, assert_alike, rows_of, table
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from timm import create_model

from rcl import Classifier
from rcl.features.engine import session_of
from rcl.features.int8 import integer_weights, quantise
from rcl.prediction.predictor import Predictor


@given(st.integers(0, 999), st.sampled_from([0.0, 1.0, -3.0]))
def test_no_two_neighbouring_weights_can_overflow_16_bits(seed, offset):
    weight = offset + np.random.RandomState(seed).standard_t(3, (16, 5))
    weight[:, 0] = 0
    integers, steps = integer_weights(weight)
    pairs = integers.astype(int).reshape(8, 2, 5)
    assert 255 * max(pairs.clip(min=0).sum(1).max(), -pairs.clip(max=0).sum(1).min()) < 2**15
    assert (np.abs(integers * steps - weight) <= 0.501 * steps).all()


def test_a_huge_token_and_a_huge_channel_leave_the_others_exact():
    random = np.random.RandomState(0)
    weight, tokens = random.randn(64, 16).astype("f"), random.randn(1, 20, 64).astype("f")
    tokens[:, :, 5] *= 10
    tokens[:, 0] *= 1000
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    node, constant = (
        helper.make_node("MatMul", ["x", "w"], ["y"]),
        numpy_helper.from_array(weight, "w"),
    )
    graph = helper.make_graph([node], "layer", *ends, [constant])
    assert quantise(graph) == 1
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    (found,) = session_of(model.SerializeToString()).run(None, {"x": tokens})
    errors = np.linalg.norm(found - tokens @ weight, axis=2) / np.linalg.norm(
        tokens @ weight, axis=2
    )
    assert errors.max() < 0.04


@pytest.fixture
def vit(rcl):
    torch.save(create_model("test_vit", num_classes=0, img_size=32).state_dict(), "vit.pt")
    return "--backbone", "test_vit", "--weights", "vit.pt", "--image-size", 32


def test_a_kept_model_answers_alike_in_any_batch_and_through_every_interface(rcl, vit):
    rcl("learn", "m", table("a.csv", rows_of(2, 4)), *vit, "--precision", "int8")
    files = sorted(Path("images").iterdir())
    expected = rcl.answers("m", *files)
    assert_alike(rcl.answers("m", files[7]), expected[7:8])
    scores = np.array([[float(row["four"]), float(row["two"])] for row in expected])
    own = [[*answer.scores.values()] for answer in Predictor("m").predict(files)]
    assert np.array(own) == pytest.approx(scores, abs=1e-4)
    classifier = Classifier.load("m")
    assert classifier.predict_proba(files) == pytest.approx(scores, abs=1e-4)
    features = classifier.transform(files)
    assert (classifier.transform(files[7:8]) == features[7]).all()
    exact = (
        classifier.set_params(precision="fp32").partial_fit(files[:1], ["four"]).transform(files)
    )
    assert 1e-4 < np.linalg.norm(features - exact) / np.linalg.norm(exact) < 0.03


@pytest.mark.slow
def test_an_exported_file_in_8_bits_answers_alike_in_any_batch(rcl, vit):
    rcl("learn", "m", table("a.csv", rows_of(2, 4)), *vit, "--precision", "int8")
    rcl("export", "m", "m.onnx", "--unknown", 0.1)
    rcl("export", "m", "exact.onnx", "--precision", "fp32")
    assert Path("m.onnx").stat().st_size < 0.8 * Path("exact.onnx").stat().st_size
    files = sorted(Path("images").iterdir())
    images = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    session = onnxruntime.InferenceSession("m.onnx")
    together = session.run(None, {"images": images})
    for whole, alone in zip(together, session.run(None, {"images": images[7:8]}), strict=True):
        assert (whole[7] == alone[0]).all()
    expected = [float(row["four"]) for row in rcl.answers("m", *files)]
    assert np.abs(together[0][:, 0] - expected).mean() < 0.03


@pytest.mark.slow
def test_a_run_in_8_bits_saves_the_model_that_it_scored(rcl, vit):
    backbone = ("backbone=timm", "backbone.model=test_vit", "backbone.weights=vit.pt")
    data = (
        "dataset=table",
        f"dataset.path={table('a.csv', rows_of(2, 4))}",
        "dataset.image_size=32",
    )
    rcl("run", *backbone, *data, "precision=int8")
    predictor = Predictor(next(Path("outputs").glob("table-*")))
    root, origins = predictor.folder.read_origins()
    files, scored = {number: root / file for number, file, *_ in origins}, predictor.scored()
    answers = predictor.predict([files[number] for number in scored["ids"].tolist()])
    assert np.array([x.logits for x in answers]) == pytest.approx(
        scored["logits"].numpy(), abs=1e-3
    )
    refusal = rcl.refusal("run", "strategy=finetune", *backbone, *data, "precision=int8")
    assert "stays as it is" in refusal


def test_what_8_bits_cannot_do_is_refused(rcl):
    assert "CPU" in rcl.refusal("run", "strategy=bda", "precision=int8", "device=cuda")
    labels = table("a.csv", rows_of(2, 4, count=3))
    assert "linear layers" in rcl.refusal("learn", "m", labels, *TINY, "--precision", "int8")
    assert not Path("m").exists()
