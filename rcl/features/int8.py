"""Rewrite an ONNX graph so that its linear layers multiply 8-bit integers.

A transformer's activations have a few huge values, beside which the others would round to 0. So
they are first mixed by a Hadamard matrix, which the weights undo (Ashkboos et al., 2024). Their
range is measured on each image, and so nothing is calibrated on other images.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

MIXED_CHANNELS = 16  # at a time. More of them are a little more exact, and slower
LARGEST = 127

Matrix = NDArray[Any]


def quantise(graph: GraphProto, is_wanted: Callable[[Matrix], bool] = lambda _: True) -> int:
    """In place, for one image at a time. Returns how many layers were rewritten."""
    constants = {each.name: each for each in graph.initializer}
    rewriter, count = Rewriter(graph), 0
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in constants:
            weight = numpy_helper.to_array(constants[node.input[1]])
            if weight.ndim == 2 and len(weight) % MIXED_CHANNELS == 0 and is_wanted(weight):
                rewriter.multiply(node.input[0], weight, node.output[0])
                count += 1
                continue
        rewriter.nodes.append(node)
    rewriter.finish()
    return count


class Rewriter:
    def __init__(self, graph: GraphProto) -> None:
        self.graph, self.nodes = graph, list[NodeProto]()
        self.numbers, self.rounded = defaultdict[str, int](int), dict[str, list[str]]()
        self.mixing = hadamard(MIXED_CHANNELS) / math.sqrt(MIXED_CHANNELS)
        self.mixer = self.constant(self.mixing.astype(np.float32))
        self.in_blocks = self.constant(np.array([-1, MIXED_CHANNELS], np.int64))
        self.last_axis = self.constant(np.array([-1], np.int64))
        self.tiny = self.constant(np.array(1e-12, np.float32))

    def multiply(self, source: str, weight: Matrix, product: str) -> None:
        """In the standard operations that ONNX Runtime fuses into one."""
        blocks = weight.reshape(-1, MIXED_CHANNELS, weight.shape[1])
        integers, steps = integer_weights((self.mixing @ blocks).reshape(weight.shape))
        peaks = None
        if len(weight) > weight.shape[1]:  # after a wide layer, a few tokens dwarf the others
            ends = (self.add(end, source, self.last_axis) for end in ("ReduceMax", "ReduceMin"))
            peaks = self.add("Max", *(self.add("Abs", end) for end in ends), self.tiny)
            source = self.add("Mul", source, self.add("Reciprocal", peaks))
        values, step, zero = self.integer_activations(source)
        zeros = self.constant(np.zeros(len(steps), np.int8))
        sums = self.add("MatMulInteger", values, self.constant(integers), zero, zeros)
        floats = self.add("Cast", sums, to=TensorProto.FLOAT)
        scaled = self.add("Mul", floats, self.add("Mul", step, self.constant(steps)))
        result = self.add("Mul", scaled, peaks) if peaks else scaled
        self.nodes.append(helper.make_node("Identity", [result], [product]))

    def integer_activations(self, source: str) -> list[str]:
        """With their step and their zero. Several layers may read the same ones."""
        if source not in self.rounded:
            mixed = self.add("MatMul", self.add("Reshape", source, self.in_blocks), self.mixer)
            shaped = self.add("Reshape", mixed, self.add("Shape", source))
            self.rounded[source] = outputs = [self.name(n) for n in ("values", "step", "zero")]
            self.nodes.append(helper.make_node("DynamicQuantizeLinear", [shaped], outputs))
        return self.rounded[source]

    def name(self, kind: str) -> str:
        self.numbers[kind] += 1
        return f"int8_{kind}_{self.numbers[kind]}"

    def add(self, operation: str, *inputs: str, **attributes: Any) -> str:
        output = self.name(operation)
        self.nodes.append(helper.make_node(operation, inputs, [output], **attributes))
        return output

    def constant(self, values: Matrix) -> str:
        self.graph.initializer.append(numpy_helper.from_array(values, self.name("constant")))
        return self.graph.initializer[-1].name

    def finish(self) -> None:
        graph = self.graph
        read = {name for node in self.nodes for name in node.input}
        read |= {output.name for output in graph.output}
        used = [each for each in graph.initializer if each.name in read]
        graph.ClearField("node")
        graph.ClearField("initializer")
        graph.node.extend(self.nodes)
        graph.initializer.extend(used)


def integer_weights(weight: Matrix) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """With each column's step.

    AVX2 adds the products of two neighbouring rows in 16 bits, which overflow unless the weights
    of one sign in such a pair add up to 128 at most. Rounding may add 1 to their sum.
    """
    pairs = weight.reshape(-1, 2, weight.shape[1])
    reach = np.maximum(pairs.clip(min=0).sum(1), -pairs.clip(max=0).sum(1)).max(0)
    steps = np.maximum(reach / LARGEST, np.finfo(np.float32).tiny)
    return np.rint(weight / steps).astype(np.int8), steps.astype(np.float32)
