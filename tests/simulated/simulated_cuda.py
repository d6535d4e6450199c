"""A strict `cuda:0` whose memory and arithmetic are the CPU's. Import it before any CUDA use, or:

    python simulated_cuda.py rcl.run strategy=er device=cuda epochs=1

Its tensors are plain tensors with torch's real CUDA dispatch key, so autograd, autocast, vmap,
Module.to, Lightning and every `device.type == "cuda"` branch go the way that they do on a GPU.
Only the kernels are replaced. It needs the CUDA build of torch 2.14 on Linux, and no driver.

Mixing devices fails as on a GPU. `launches` counts operator calls, and `waits` the places that
wait for the host. With `state.own_generator = False`, a run in fp32 equals the CPU's bit for bit.
It says nothing of real kernels, streams, memory or time.
"""

import contextlib
import ctypes
import functools
import sys
import types
from collections import Counter

import torch
from torch import Tensor

C, aten, CUDA, CPU = torch._C, torch.ops.aten, torch.device("cuda", 0), torch.device("cpu")
assert torch.version.cuda
assert not torch.cuda.is_available()
state = types.SimpleNamespace(
    capability=(7, 5), free=2**34, own_generator=True, recording=None, watched="/rcl/", fault=None
)
launches, waits, generator = Counter(), Counter(), torch.Generator()

NATIVE = {
    "as_strided",
    "as_strided_",
    "view",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "set_",
    "is_set_to",
    "record_stream",
}
COMPOSITE = ["copy_", "convolution", "convolution_backward"]
INDEXING = ("index", "index_put_", "_index_put_impl_")
WAITING = {
    "_local_scalar_dense",
    "nonzero",
    "equal",
    "masked_select",
    "bincount",
    "_unique",
    "_unique2",
    "unique_dim",
    "unique_consecutive",
}
NO_DETERMINISTIC = {
    "_adaptive_avg_pool2d_backward",
    "adaptive_max_pool2d_backward",
    "histc",
    "grid_sampler_2d_backward",
    "reflection_pad1d_backward",
    "nll_loss2d_forward",
    "put_",
    "avg_pool3d_backward",
    "upsample_bicubic2d_backward",
    "_upsample_bicubic2d_aa_backward",
    "_upsample_bilinear2d_aa_backward",
}


def host(tensor):
    """A CPU tensor on the same memory."""
    theirs = tensor.untyped_storage()
    place = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(theirs.real, *place)


def device_storage(tensor):
    real = tensor.untyped_storage()
    storage = C._construct_storage_from_data_pointer(real.data_ptr(), CUDA, real.nbytes())
    storage.real = real
    return storage


def device(tensor):
    facts = {"dtype": tensor.dtype, "size": tensor.shape, "stride": tensor.stride()}
    facts["storage_offset"] = tensor.storage_offset()
    return C._construct_CUDA_Tensor_From_Storage_And_Metadata(facts, device_storage(tensor))


def flat(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from flat(value)
        elif isinstance(value, Tensor):
            yield value


def wait(why):
    frame = sys._getframe()
    while frame.f_back and state.watched not in frame.f_code.co_filename:
        frame = frame.f_back
    waits[f"{frame.f_code.co_filename.rpartition(state.watched)[2]}:{frame.f_lineno} {why}"] += 1
    if state.recording is not None:
        raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({why})")


def check(op, name, args, kwargs):
    if state.fault:
        state.fault(name)
    on_cpu = [tensor for tensor in flat([*args, *kwargs.values()]) if tensor.is_cpu]
    if name == "copy_":
        if on_cpu:
            wait("copy to the host" if args[0].is_cpu else "copy to the device")
        return
    if name in INDEXING and args[0].is_cuda:
        indices = list(flat(args[1]))
        if any(index.is_cpu or index.dtype == torch.bool for index in indices):
            wait("a mask or a CPU index")
        on_cpu = [t for t in on_cpu if t.dim() and not any(t is index for index in indices)]
    elif name.startswith(("fill_", "masked_fill", "_foreach", "_fused")) or takes_scalars(op):
        written = args[0] if name.endswith("_") else kwargs.get("out")
        on_cpu = [tensor for tensor in on_cpu if tensor.dim() or tensor is written]
    if on_cpu:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {op}: cuda:0, cpu")
    if name in WAITING:
        wait(name)
    if name in NO_DETERMINISTIC and torch.are_deterministic_algorithms_enabled():
        raise RuntimeError(f"{name} does not have a deterministic implementation")
    if name.startswith("_fused"):  # check_fast_path_restrictions, which the CPU's kernels lack
        for group in zip(*(x for x in args[: 3 if "sgd" in name else 4] if x), strict=True):
            layouts = {
                (t.dtype, *(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1))
                for t in group
            }
            if len(layouts) > 1:
                raise RuntimeError(f"{name}: tensors must have same dtype, device, and layout")


@functools.cache
def takes_scalars(op):
    return any(torch.Tag.pointwise in getattr(op.overloadpacket, o).tags for o in op.overloadpacket)


def cudnn_batch_norm(maps, weight, bias, mean, var, training, momentum, eps):
    made = aten.native_batch_norm(maps, weight, bias, mean, var, training, momentum, eps)
    return *made, maps.new_empty(0, dtype=torch.uint8)


def cudnn_batch_norm_backward(maps, grad, weight, mean, var, saved_mean, saved_var, eps, _):
    statistics = mean, var, saved_mean, saved_var
    return aten.native_batch_norm_backward(grad, maps, weight, *statistics, True, eps, [True] * 3)


STAND_INS = {f.__name__: f for f in (cudnn_batch_norm, cudnn_batch_norm_backward)}
STAND_INS["_fused_sdp_choice"] = lambda *_, **__: 0  # plain attention


def compute(op, name, args, kwargs):
    run = STAND_INS.get(name, op)
    if op._overloadname == "Tensor" and takes_scalars(op):  # a wrapped number arrives unwrapped
        run = op.overloadpacket
    if torch.Tag.nondeterministic_seeded not in op.tags or not state.own_generator:
        return run(*args, **kwargs)
    cpu = torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    try:
        return run(*args, **kwargs)
    finally:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(cpu)


def kernel(op, name, *args, **kwargs):
    check(op, name, args, kwargs)
    launches[name] += not name.startswith("empty")
    given = {}

    def lower(value):
        if isinstance(value, Tensor):
            twin = host(value) if value.is_cuda else value
            given[id(twin)] = value, twin
            return twin
        if isinstance(value, list | tuple):
            return [lower(part) for part in value]
        return CPU if isinstance(value, torch.device) else value

    def lift(value):
        if isinstance(value, list | tuple):
            return type(value)(map(lift, value))
        if not isinstance(value, Tensor):
            return value
        if id(value) not in given:
            return device(value)
        original = given[id(value)][0]
        place = value.storage_offset(), value.shape, value.stride()
        if original.is_cuda and (original.data_ptr(), original.shape, original.stride()) != (
            value.data_ptr(),
            *place[1:],
        ):  # it was resized
            original.data = device(value)
        return original

    with C._DisableTorchDispatch(), C.DisableTorchFunction(), C._AutoDispatchBelowADInplaceOrView():
        args, kwargs = lower(args), {key: lower(value) for key, value in kwargs.items()}
        result = compute(op, name, args, kwargs)
        if state.recording is not None and not name.startswith(("empty", "resize")):
            pin = lambda x: x.detach() if isinstance(x, Tensor) else x  # noqa: E731
            state.recording.append(
                (op, name, *torch.utils._pytree.tree_map(pin, (args, kwargs, result)))
            )
        result = lift(result)
    given.clear()  # the closures form a cycle, which would keep autograd's graph alive
    return result


class Graph:
    """A replay repeats the recorded kernels on the recorded memory, and runs no other Python."""

    def replay(self):
        launches["graph"] += 1
        for op, name, args, kwargs, kept in self.calls:
            for old, new in zip(flat([kept]), flat([compute(op, name, args, kwargs)]), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@contextlib.contextmanager
def capturing(graph, **_):
    graph.calls = state.recording = []
    try:
        yield
    finally:
        state.recording = None


def nothing(*_, **__):
    return None


def own():
    return generator if state.own_generator else torch.default_generator


stream = types.SimpleNamespace(
    wait_stream=nothing, is_capturing=lambda: state.recording is not None
)
C._ensureCUDADeviceGuardSet()
# Autograd asks the driver through CUDAHooks::hasPrimaryContext, the fifth entry of its vtable.
get_hooks = ctypes.CDLL(f"{torch.__path__[0]}/lib/libtorch_cpu.so")._ZN2at6detail12getCUDAHooksEv
get_hooks.restype = ctypes.POINTER(ctypes.c_void_p)
hooks, no = get_hooks(), ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: False)
table = (ctypes.c_void_p * 128).from_buffer_copy(ctypes.string_at(hooks[0] - 16, 1024))
table[2 + 4], hooks[0] = ctypes.cast(no, ctypes.c_void_p), ctypes.addressof(table) + 16
torch.autograd.set_multithreading_enabled(False)
C._cuda_clearCublasWorkspaces = nothing
for key in [
    "_lazy_init",
    "init",
    "set_device",
    "empty_cache",
    "reset_peak_memory_stats",
    "synchronize",
]:
    setattr(torch.cuda, key, lambda *_: None)  # one each, as Dynamo tells them apart
vars(torch.cuda).update(
    is_available=lambda: True, device_count=lambda: 1, current_device=lambda: 0,
    get_device_name=lambda *_: "simulated", get_device_capability=lambda *_: state.capability,
    is_bf16_supported=lambda *_, **__: True, max_memory_allocated=lambda *_: 0,
    mem_get_info=lambda *_: (state.free, state.free), manual_seed_all=generator.manual_seed,
    get_rng_state=lambda *_: own().get_state(), set_rng_state=lambda s, *_: own().set_state(s),
    Stream=type("Stream", (), {"wait_stream": nothing}), current_stream=lambda *_: stream,
    stream=contextlib.nullcontext, CUDAGraph=Graph, graph=capturing,
    is_current_stream_capturing=stream.is_capturing,
)  # fmt: skip
vars(torch.accelerator).update(
    synchronize=lambda *_: wait("synchronize"), current_stream=lambda *_: stream,
    current_accelerator=lambda *_, **__: torch.device("cuda"),
)  # fmt: skip


def cloned(self, memo):  # Tensor.__deepcopy__ would ask CUDA's own allocator
    if not self.is_cuda:
        return deepcopy(self, memo)
    return memo.setdefault(id(self), self.detach().clone().requires_grad_(self.requires_grad))


deepcopy, Tensor.__deepcopy__ = Tensor.__deepcopy__, cloned
library = torch.library.Library("aten", "IMPL")
for full in [*C._dispatch_get_registrations_for_dispatch_key("CUDA"), *COMPOSITE]:
    space, _, full = full.rpartition("::")
    name, _, overload = full.partition(".")
    if space in ("aten", "") and name not in NATIVE:
        op = getattr(getattr(aten, name), overload or "default")
        library.impl(op, functools.partial(kernel, op, name), "CUDA", allow_override=True)
# torch calls through this table as the process exits, after Python would have freed it.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))

if __name__ == "__main__":
    import runpy

    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
