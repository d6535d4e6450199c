import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from digit_files import digit_run
from hypothesis import given
from hypothesis import strategies as st
from pictures import photograph
from PIL import Image
from toys import experiment, outcome_of, slow_but, train

from rcl import calibrate, export
from rcl.base.errors import RclError
from rcl.conformance.toys import multi_label_stream, single_label_stream
from rcl.data.images.decode import fitted
from rcl.models.backbones import BackboneSpec
from rcl.prediction import onnx_export
from rcl.prediction.predictor import Predictor
from rcl.prediction.squaring import squared

VIT = BackboneSpec("timm", model="test_vit", input_size=32)
# Between them, these have every built-in head and addition.
CASES = {
    "blp_pretrained": (),
    "blp_many": (),
    "blp_turns": ("strategy.four_views=false",),
    "lucir_lws_turns": ("strategy.four_views=false",),
    "icarl": (),
    "ranpac": ("strategy.features=32",),
    "podnet_lws": (),
    "bic": (),
    "der_expand": (),
    "csc": (),
    "fecam": (),
    "ranpac_adapter": (),
    "inflora": (),
    "l2p": (),
    "dualprompt": (),
    "coda_prompt": (),
}


def session_of(file):
    return onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("strategy", slow_but(CASES, "icarl", "ranpac"))
def test_each_kind_of_model_gives_its_scores_at_any_batch_size(strategy, tmp_path):
    multi_label = strategy == "csc"
    stream = multi_label_stream() if multi_label else single_label_stream(((6, 5), (4, 4)))
    run = experiment(strategy, multi_label, *CASES[strategy], stream=stream, epochs=1)
    if list(CASES).index(strategy) >= list(CASES).index("fecam"):
        run = replace(run, backbone=VIT)
    train(run, tmp_path)
    onnx_export.export_onnx(tmp_path, tmp_path / "model.onnx")
    images = next(iter(stream.scored.values())).images[:7].numpy()
    expected = [[*answer.scores.values()] for answer in Predictor(tmp_path).predict(images)]
    (scores,) = session_of(tmp_path / "model.onnx").run(["scores"], {"images": images})
    assert scores == pytest.approx(np.array(expected), abs=1e-3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return digit_run(tmp_path_factory.mktemp("digits"), "strategy=bda", "backbone.input_size=12")


def test_a_calibrated_models_file_holds_its_names_thresholds_and_answers(trained, tmp_path, capfd):
    model, file = tmp_path / "calibrated.pt", tmp_path / "digits.onnx"
    outcome_of(
        calibrate,
        capfd,
        trained[0],
        "--labels",
        trained[1],
        "--out",
        model,
        "--sensitivity",
        "two=0.99",
    )
    outcome = outcome_of(export, capfd, model, file)
    assert (outcome.status, outcome.err, len(outcome.out.splitlines())) == (0, "", 2)

    session, predictor = session_of(file), Predictor(model)
    facts = {
        k: json.loads(v)
        for k, v in session.get_modelmeta().custom_metadata_map.items()
        if "pkg." not in k
    }
    assert (facts["class_names"], facts["image_shape"]) == ([*predictor.class_names], [8, 8, 3])
    assert [
        name for name, t in zip(facts["class_names"], facts["thresholds"], strict=True) if t
    ] == ["two"]
    files = sorted(trained[1].parent.glob("images/*"))[:200]
    images = np.stack([Image.open(each).convert("RGB") for each in files])
    scores, chosen = session.run(["scores", "chosen"], {"images": images})
    answers = list(predictor.predict(*files))
    assert scores == pytest.approx(
        np.array([[*each.scores.values()] for each in answers]), abs=1e-3
    )
    assert [tuple(np.array(facts["class_names"])[row]) for row in chosen] == [
        a.classes for a in answers
    ]
    assert b"network.py" not in file.read_bytes()


def test_a_file_that_fails_its_check_is_not_written(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "probabilities_of", lambda x, *_, **__: torch.softmax(-x, 1))
    with pytest.raises(RclError, match="differ from rcl's"):
        onnx_export.export_onnx(trained[0], tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@given(
    height=st.integers(1, 90),
    width=st.integers(1, 90),
    fit=st.sampled_from(["halfway", "fill", "pad", "crop", "stretch"]),
)
def test_the_graphs_resizing_is_pillows(height, width, fit):
    pixels = np.random.RandomState(height).randint(256, size=(height, width, 3), dtype=np.uint8)
    expected = np.float32(fitted(Image.fromarray(pixels), 24, fit))
    assert np.abs(squared(torch.from_numpy(pixels[None]), 24, fit)[0].numpy() - expected).max() <= 1


def test_the_file_takes_any_size_and_marks_unknown_images(trained, tmp_path, capfd):
    model, file = tmp_path / "calibrated.pt", tmp_path / "digits.onnx"
    outcome_of(calibrate, capfd, trained[0], "--labels", trained[1], "--out", model)
    assert outcome_of(export, capfd, model, file, "--unknown", "0.05").status == 0
    assert [each.version for each in onnx.load(file).opset_import if not each.domain] == [18]
    session, predictor = session_of(file), Predictor(model, unknown=0.05)
    digit = Image.open(trained[1].parent / "images/2.png").convert("RGB")
    images = [photograph(1, (301, 97)), photograph(2, (5, 40)), photograph(3, (1, 1)), digit]
    for image, answer in zip(images, predictor.predict(images), strict=True):
        scores, _, is_unknown, typicality = session.run(None, {"images": np.asarray(image)[None]})
        assert scores[0] == pytest.approx([*answer.scores.values()], abs=0.05)
        assert (is_unknown[0], answer.is_unknown) == (image is not digit,) * 2
        assert typicality[0] == pytest.approx(answer.typicality, abs=0.01)

    onnx_export.check_replaceable(file, predictor.maker("export"))
    before = model.read_bytes()
    assert outcome_of(export, capfd, trained[0], model).status == 2
    assert model.read_bytes() == before
