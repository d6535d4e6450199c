"""Copy batches from the host to a device, while a GPU is still busy with the last one."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

BATCHES_IN_FLIGHT = 4


def staging_memory(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Host memory for pixels on their way to `device`. Pinned, it is copied without a wait."""
    if device.type == "cuda":
        with suppress(RuntimeError):  # a system may limit pinned memory
            return torch.empty(shape, dtype=torch.uint8, pin_memory=True)
    return torch.empty(shape, dtype=torch.uint8)


def uploaded(batches: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    in_flight: deque[torch.cuda.Event] = deque()
    for batch in batches:
        if device.type != "cuda" or not batch.is_pinned():
            yield batch.to(device)
            continue
        copier, computer = copy_stream(device), torch.cuda.current_stream(device)
        with torch.cuda.stream(copier):
            pixels = batch.to(device, non_blocking=True)
        computer.wait_stream(copier)
        pixels.record_stream(computer)
        in_flight.append(computer.record_event())
        if len(in_flight) > BATCHES_IN_FLIGHT:  # or a fast reader would fill the GPU's memory
            in_flight.popleft().synchronize()
        yield pixels


@cache
def copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
