"""A frozen backbone under ONNX Runtime. It needs no torch."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

SLOWER_FUSIONS = ["SkipLayerNormFusion"]  # than the two operations that it replaces
ERRORS_ONLY = 3
REWRITING = 1  # of `int8.py`. A change there must raise it, so that no old features are mixed in


def engine_version() -> str:
    return f"{REWRITING} {version('onnxruntime')}"


def session_of(graph: bytes, threads: int = 1) -> Any:
    import onnxruntime  # here, so that a run which needs none does not wait for it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, ERRORS_ONLY
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_FUSIONS
    )


class Engine:
    """Each image has a pass of its own, so its features never depend on the others."""

    def __init__(self, graph: bytes) -> None:
        self.session = session_of(graph)

    def run(self, images: NDArray[np.uint8], threads: int) -> list[NDArray[Any]]:
        """The patches, and then each summary."""

        def one(image: NDArray[np.uint8]) -> list[NDArray[Any]]:
            return self.session.run(None, {"images": image[None]})

        with ThreadPoolExecutor(threads) as pool:
            return [np.concatenate(parts) for parts in zip(*pool.map(one, images), strict=True)]
