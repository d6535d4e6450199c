"""Capture a step as a CUDA graph, and leave torch usable if that fails."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import torch

Step = Callable[[], None]


def capture_on_cuda(step: Step) -> Step:
    """It may run the step, so the caller puts the state back."""
    device = torch.cuda.current_device()
    # A graph holds a step's memory for itself, and partial batches need as much again.
    room = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    if 2 * torch.cuda.max_memory_allocated(device) > room:
        raise torch.OutOfMemoryError("a graph would leave too little GPU memory")

    main, side = torch.cuda.current_stream(), capture_stream(device)
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    side.wait_stream(main)
    try:
        # torch.cuda.graph enters this stream too, but does not leave it after a failure.
        with torch.cuda.stream(side), garbage_kept():
            step()  # libraries set up their workspaces for each stream
            try:
                with torch.cuda.graph(graph, pool=pool, stream=side):
                    step()
            except RuntimeError:
                abandon_capture(device, pool)
                raise
    finally:
        main.wait_stream(side)
    return graph.replay


@contextmanager
def garbage_kept() -> Iterator[None]:
    """Collecting an earlier run's graph in the middle of a capture would break the capture."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def abandon_capture(device: int, pool: Any) -> None:
    """CUDA has ended the failed capture, but torch's allocator and generator are still in it."""
    with suppress(RuntimeError):  # the allocator has left, if it was the step alone that failed
        torch._C._cuda_endAllocateToPool(device, pool)
        torch._C._cuda_releasePool(device, pool)
    # Only the end of a sound capture lets the generator draw eagerly again.
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=capture_stream(device)):
        torch.zeros(1, device=torch.device("cuda", device))


@cache
def capture_stream(device: int) -> torch.cuda.Stream:
    """One for each device, as cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream()
