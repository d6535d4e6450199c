"""A model as an ONNX file, which is checked under ONNX Runtime before it is written."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl import __version__
from rcl.base.errors import RclError, UserError, first_line, is_out_of_memory
from rcl.base.outputs import SEAL_BYTES, check_replaceable, write_sealed
from rcl.base.state import tensor_bytes
from rcl.data.images.settings import Decoding
from rcl.features.frozen import scored_and_described
from rcl.models.calibration import chosen_classes, probabilities_of
from rcl.models.network import Network
from rcl.prediction.predictor import Predictor
from rcl.prediction.squaring import squared

try:
    import onnxruntime
    import onnxscript  # noqa: F401  (torch's exporter needs it)
    from onnx import ModelProto
except ImportError as error:
    raise UserError(
        "rcl export needs the onnx extra. Run: pip install onnx onnxruntime onnxscript"
    ) from error

ONNX_FORMAT = 2  # of the inputs, the outputs and the metadata
OPSET = 18
TOLERANCE = 1e-3
CHECKED_BATCH_SIZES = (1, 5)
MAX_BYTES = 2_000_000_000  # of one ONNX file


class Answering(nn.Module):
    """From uint8 images of any size to what `rcl predict` prints."""

    trained: Tensor
    has_threshold: Tensor

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.net, self.side, self.fit = predictor.net, predictor.side, predictor.fit
        self.novelty, self.false_alarms = predictor.novelty, predictor.unknown
        self.register_buffer("trained", predictor.trained)
        self.register_buffer("has_threshold", predictor.has_threshold)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        squares = squared(images, self.side, self.fit)
        if not self.novelty:
            return self.decide(self.net.score(squares))
        logits, features = scored_and_described(self.net, squares)
        typicality = self.novelty.typicality(features)
        is_unknown = typicality <= torch.tensor(self.false_alarms, dtype=torch.float64)
        return *self.decide(logits), is_unknown, typicality.float()

    def decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        scores = probabilities_of(logits, self.trained, multi_label=self.net.multi_label)
        return scores, chosen_classes(scores, self.net.thresholds, self.has_threshold)


def export_onnx(run: str | Path, file: str | Path, **opening: Any) -> float:
    """Returns the scores' largest difference from rcl's.

    `opening` is `unknown`, `config_dir` or `parts`, as `Predictor` takes them.
    """
    predictor = Predictor(run, device="cpu", precision="fp32", **opening)
    file, maker = Path(file).expanduser(), predictor.maker("export")
    check_replaceable(file, maker)
    if (size := tensor_bytes(predictor.net.state_dict())) > MAX_BYTES:
        raise UserError(
            f"The model has {size / 1e9:.1f} GB, and an ONNX file holds 2. Use another."
        )
    images = probe_images(predictor.image_shape, sum(CHECKED_BATCH_SIZES))
    expected = predictor.decide(predictor.net.score(images))[0].numpy()
    content = onnx_bytes(predictor)

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    parts = images.split(list(CHECKED_BATCH_SIZES))
    scores = [session.run(["scores"], {"images": part.numpy()})[0] for part in parts]
    difference = float(np.abs(np.concatenate(scores) - expected).max())
    if not difference <= TOLERANCE:
        raise RclError(
            f"Under ONNX Runtime the scores differ from rcl's by {difference:.2g}, so no file is "
            "written. Use rcl predict for this model."
        )
    # A field may follow a message, and the seal becomes the text of this one.
    field = ModelProto(doc_string="0" * SEAL_BYTES).SerializeToString()
    write_sealed(file, content + field[:-SEAL_BYTES], maker)
    return difference


def probe_images(shape: tuple[int, ...], count: int) -> Tensor:
    """Smooth, as real pictures are, and with a little noise."""
    random, (height, width, channels) = torch.Generator().manual_seed(0), shape
    coarse = torch.rand(count, channels, 4, 4, generator=random)
    smooth = F.interpolate(coarse, (height, width), mode="bilinear")
    noise = torch.rand(smooth.shape, generator=random)
    return (235 * smooth + 20 * noise).byte().permute(0, 2, 3, 1).contiguous()


def onnx_bytes(predictor: Predictor) -> bytes:
    side, _, channels = predictor.image_shape
    images = probe_images((side + 3, side + 10, channels), 2)  # so that no two sizes seem tied
    outputs = ["scores", "chosen", *(["is_unknown", "typicality"] if predictor.novelty else [])]
    for net in predictor.net.modules():
        if isinstance(net, Network):
            net.resize_by_matrix(predictor.side)
    try:
        with quiet(), torch.no_grad():
            program: Any = torch.onnx.export(
                Answering(predictor).eval(),
                (images,),
                input_names=["images"],
                output_names=outputs,
                dynamic_shapes=({0: "batch", 1: "height", 2: "width"},),
                opset_version=OPSET,
                dynamo=True,
            )
    except Exception as error:  # the exporter has many of its own
        if is_out_of_memory(error):
            raise
        cause = first_line(error.__cause__ or error)[:200]
        raise UserError(
            f"The model cannot be exported: {cause}.\nA part of your own must be plain torch, "
            "with x.shape[0] for len(x) and no branch on a tensor's values."
        ) from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # which hold this computer's paths
    facts = {key: json.dumps(value) for key, value in metadata_of(predictor).items()}
    program.model.metadata_props.update(facts)
    return program.model_proto.SerializeToString()


def metadata_of(predictor: Predictor) -> dict[str, Any]:
    pairs = zip(predictor.net.thresholds.tolist(), predictor.has_threshold, strict=True)
    return {
        "format": ONNX_FORMAT,
        "rcl_version": __version__,
        "class_names": predictor.class_names,
        "multi_label": predictor.multi_label,
        "thresholds": [threshold if is_used else None for threshold, is_used in pairs],
        "image_shape": predictor.image_shape,
        "fit": predictor.fit,
        "contrast": contrast_of(predictor.decoding),
        "unknown": predictor.unknown,
    }


def contrast_of(decoding: Decoding) -> dict[str, Any]:
    return {key: value for key, value in decoding.saved().items() if key != "version"}


@contextmanager
def quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    finally:
        logging.disable(before)
