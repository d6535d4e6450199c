"""Watch a step's operations, to tell on any device whether a CUDA graph could replay it."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
READS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
# These leave no operation behind on the CPU.
HOST_CALLS = ("tolist", "numpy", "cpu", "__array__", "tensor", "new_tensor")


@dataclass
class StepTrace:
    calls: list[tuple[str, list[Any]]] = field(default_factory=list)
    host_read: str | None = None  # the first call that makes the device wait, and its place
    held: dict[int, Tensor] = field(default_factory=dict)  # so that no address is used again

    def note_read(self, name: str) -> None:
        self.host_read = self.host_read or f"{caller()} calls {name}, which waits for the host"

    def difference(self, earlier: "StepTrace") -> str | None:
        nothing: tuple[str, list[Any]] = ("nothing", [])
        for now, then in zip_longest(self.calls, earlier.calls, fillvalue=nothing):
            if now[0] != then[0]:
                return f"one step runs {now[0]} where the last ran {then[0]}"
            if now != then:
                return f"a number, a shape or a tensor given to {now[0]} changes from step to step"
        return None


class Operations(TorchDispatchMode):
    def __init__(self, trace: StepTrace) -> None:
        super().__init__()
        self.trace = trace
        self.made: set[int] = set()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, given = func.overloadpacket.__name__, tree_leaves([args, kwargs])
        if reads_on_host(func, args):
            self.trace.note_read("item()" if name == "_local_scalar_dense" else name)
        if func.namespace != "profiler":
            self.trace.calls.append((name, [*map(self.describe, given)]))
        result = func(*args, **kwargs or {})
        made = {address(part) for part in tree_leaves(result) if isinstance(part, Tensor)}
        self.made |= made - self.trace.held.keys()
        return result

    def describe(self, argument: Any) -> Any:
        """A tensor from before the step is known by its address too."""
        if not isinstance(argument, Tensor):
            return repr(argument)
        place = None
        if address(argument) not in self.made:
            place, self.trace.held[address(argument)] = argument.data_ptr(), argument
        return argument.shape, argument.dtype, place


class HostCalls(TorchFunctionMode):
    def __init__(self, trace: StepTrace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in HOST_CALLS:
            self.trace.note_read(f"{func.__name__}()")
        return func(*args, **kwargs or {})


def trace_step(step: Callable[[], None]) -> StepTrace:
    """Carry out the step, and return what it did."""
    trace = StepTrace()
    with HostCalls(trace), Operations(trace):
        step()
    return trace


def reads_on_host(func: Any, args: tuple[Any, ...]) -> bool:
    if func.overloadpacket.__name__ in INDEXING:  # only a mask makes these wait
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return any(tag in func.tags for tag in READS)


def address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def caller() -> str:
    """The innermost line outside torch and this file."""
    libraries = (str(Path(torch.__file__).parent), __file__)
    frames = [f for f in traceback.extract_stack() if not f.filename.startswith(libraries)]
    # A GPU's backward pass has a thread, and so a stack, of its own.
    return f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else "autograd"
