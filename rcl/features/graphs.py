"""From torch to ONNX: any module, and a frozen backbone as the graph of an `Engine`."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import torch
from onnx import GraphProto, ModelProto
from torch import Tensor, nn

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.base.state import tensor_bytes
from rcl.features.int8 import quantise
from rcl.models.modes import evaluating
from rcl.models.network import Network

ENGINE_OPSET = 23  # the first with attention as one operation
MAX_BYTES = 2_000_000_000  # of one ONNX file


class Describing(nn.Module):
    def __init__(self, net: Network) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        summaries, patches = self.net.described(images)
        return patches, *summaries


def backbone_graph(net: Network, image_shape: tuple[int, ...]) -> bytes:
    """In 8 bits if the network asks for them. It must be on the CPU."""
    blank = torch.zeros(1, *image_shape, dtype=torch.uint8)
    model = exported(Describing(net), blank, image_shape[0], opset_version=ENGINE_OPSET)
    if net.int8:
        quantise_backbone(model.graph, net)
    return model.SerializeToString()


def quantise_backbone(graph: GraphProto, net: Network) -> None:
    """The graph has lost the layers' names, so they are known by their weights."""
    layers = (part for part in net.backbone.modules() if isinstance(part, nn.Linear))
    first_rows = {layer.weight[:, 0].detach().numpy().tobytes() for layer in layers}
    if not quantise(graph, lambda weight: weight[0].tobytes() in first_rows):
        raise UserError(
            "int8 speeds up the linear layers of a transformer, and this backbone has none. "
            "Use fp32, or a backbone such as dinov2."
        )


def exported(module: nn.Module, images: Tensor, side: int, **options: Any) -> ModelProto:
    """`side` is that of the images that its networks get. `options` are the exporter's."""
    if (size := tensor_bytes(module.state_dict())) > MAX_BYTES:
        raise UserError(
            f"The model has {size / 1e9:.1f} GB, and an ONNX file holds 2. Use another."
        )
    try:
        with quiet(), torch.no_grad(), traceable(module, side):
            program: Any = torch.onnx.export(
                module, (images,), input_names=["images"], dynamo=True, **options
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
    return program.model_proto


@contextmanager
def traceable(module: nn.Module, side: int) -> Iterator[None]:
    with ExitStack() as changes:
        changes.enter_context(evaluating(module))
        for net in module.modules():
            if isinstance(net, Network):
                changes.enter_context(net.uncached())
                changes.enter_context(net.resizing_by_matrix(side))
        yield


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
