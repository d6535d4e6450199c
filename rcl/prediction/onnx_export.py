"""A model as an ONNX file, which is checked under ONNX Runtime before it is written."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import GraphProto, ModelProto, TensorProto, compose, helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional as F

from rcl import __version__
from rcl.base.errors import RclError
from rcl.base.outputs import SEAL_BYTES, check_replaceable, write_sealed
from rcl.data.images.settings import Decoding
from rcl.features.engine import session_of
from rcl.features.frozen import analysis_of
from rcl.features.graphs import exported, quantise_backbone
from rcl.models.calibration import chosen_classes, probabilities_of
from rcl.prediction.predictor import Predictor
from rcl.prediction.squaring import squared

ONNX_FORMAT = 2  # of the inputs, the outputs and the metadata
OPSET = 18
TOLERANCE, PATCH_TOLERANCE = 1e-3, 2e-2  # a patch's 8 bits may be rounded the other way
CHECKED_BATCH_SIZES = (1, 5)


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
        logits, features, _ = analysis_of(self.net, squares)
        typicality = self.novelty.typicality(features)
        is_unknown = typicality <= torch.tensor(self.false_alarms, dtype=torch.float64)
        return *self.decide(logits), is_unknown, typicality.float()

    def decide(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        scores = probabilities_of(logits, self.trained, multi_label=self.net.multi_label)
        return scores, chosen_classes(scores, self.net.thresholds, self.has_threshold)


def export_onnx(
    run: str | Path, file: str | Path, *, precision: str = "auto", **opening: Any
) -> float:
    """Returns the scores' largest difference from rcl's.

    The precision is int8 or fp32, and by default int8 where the model's is.
    `opening` is `unknown`, `config_dir` or `parts`, as `Predictor` takes them.
    """
    predictor = Predictor(run, device="cpu", precision=precision, **opening)
    file, maker, net = Path(file).expanduser(), predictor.maker("export"), predictor.net
    check_replaceable(file, maker)
    images, net.bf16 = probe_images(predictor.image_shape, sum(CHECKED_BATCH_SIZES)), False
    model = onnx_model(predictor)
    with net.uncached():
        difference = largest_difference(model, predictor, images)
    if not difference <= (PATCH_TOLERANCE if net.scores_patches else TOLERANCE):
        raise RclError(
            f"Under ONNX Runtime the scores differ from rcl's by {difference:.2g}, so no file is "
            "written. Use rcl predict for this model."
        )
    if net.int8:
        quantise_backbone(model.graph, net)
        model.graph.CopyFrom(image_by_image(model.graph))
        difference = largest_difference(model, predictor, images)
    content = model.SerializeToString()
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


def largest_difference(model: ModelProto, predictor: Predictor, images: Tensor) -> float:
    expected = predictor.decide(predictor.net.score(images))[0].numpy()
    session, parts = session_of(model.SerializeToString()), images.split([*CHECKED_BATCH_SIZES])
    scores = [session.run(["scores"], {"images": part.numpy()})[0] for part in parts]
    return float(np.abs(np.concatenate(scores) - expected).max())


def onnx_model(predictor: Predictor) -> ModelProto:
    side, _, channels = predictor.image_shape
    model = exported(
        Answering(predictor),
        probe_images((side + 3, side + 10, channels), 2),  # so that no two sizes seem tied
        side,
        output_names=[
            "scores",
            "chosen",
            *(["is_unknown", "typicality"] if predictor.novelty else []),
        ],
        dynamic_shapes=({0: "batch", 1: "height", 2: "width"},),
        opset_version=OPSET,
    )
    facts = {key: json.dumps(value) for key, value in metadata_of(predictor).items()}
    helper.set_model_props(model, facts)
    return model


def image_by_image(graph: GraphProto) -> GraphProto:
    """The same inputs and outputs. In 8 bits, a batch's images would share their ranges."""
    batched, (images,) = [*graph.output], graph.input
    own = compose.add_prefix_graph(graph, "one/")
    axis = numpy_helper.from_array(np.array([0], np.int64), "one/batch axis")
    body = helper.make_graph(
        [
            helper.make_node("Unsqueeze", ["image", axis.name], [own.input[0].name]),
            *own.node,
            *(
                helper.make_node("Squeeze", [x.name, axis.name], [f"{x.name} row"])
                for x in own.output
            ),
        ],
        "one image",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [None] * 3)],
        [
            helper.make_tensor_value_info(f"{x.name} row", x.type.tensor_type.elem_type, None)
            for x in own.output
        ],
        [*own.initializer, axis],
    )
    names = [output.name for output in batched]
    scan = helper.make_node("Scan", [images.name], names, body=body, num_scan_inputs=1)
    return helper.make_graph([scan], graph.name, [images], batched)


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
