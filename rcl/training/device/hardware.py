"""Choose the device and the precision, and set torch up for one run."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from rcl.base.errors import UserError
from rcl.base.settings import HardwareSettings
from rcl.training.device.cuda_build import require_kernels, why_cuda_is_unusable


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    threads: int
    deterministic: bool
    graph: bool = False
    compile: bool = False

    def describe(self) -> dict[str, str | int]:
        of_gpu = {}
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
            of_gpu = {"tf32": any(tf32_switches())}
        else:
            name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        return {
            "device": str(self.device),
            "device_name": name,
            "precision": self.precision,
            "threads": self.threads,
            "compile": self.compile,
            **of_gpu,
        }

    @contextmanager
    def configured(self) -> Iterator[None]:
        """Set torch's global switches, and put them back so that they do not outlive the job."""
        threads, benchmark = torch.get_num_threads(), torch.backends.cudnn.benchmark
        deterministic = torch.are_deterministic_algorithms_enabled()
        if self.deterministic:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(self.device)
        torch.set_num_threads(self.threads)
        torch.use_deterministic_algorithms(self.deterministic)
        torch.backends.cudnn.benchmark = not self.deterministic
        try:
            with without_tf32(self.device):
                yield
        finally:
            torch.set_num_threads(threads)
            torch.use_deterministic_algorithms(deterministic)
            torch.backends.cudnn.benchmark = benchmark

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def peak_memory_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        if sys.platform == "win32":
            import psutil

            return psutil.Process().memory_info().peak_wset
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def tf32_switches() -> tuple[bool, bool]:
    """Of convolutions and of matrix products."""
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    return convolutions.fp32_precision == "tf32", products.fp32_precision == "tf32"


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """From Ampere on, torch would round an fp32 convolution's inputs to 10 bits of mantissa."""
    if device.type != "cuda":
        yield
        return
    cudnn, matmul, before = torch.backends.cudnn, torch.backends.cuda.matmul, tf32_switches()
    # These older switches also set the newer ones. The reverse would break torch.compile.
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before


def choose_hardware(settings: HardwareSettings) -> Hardware:
    precision = settings.precision
    device = choose_device("cpu" if precision == "int8" else settings.device)
    if precision == "auto":
        precision = "bf16" if computes_bf16(device) else "fp32"
    threads = settings.threads or torch.get_num_threads()
    return Hardware(
        device, precision, threads, settings.deterministic, settings.graph, settings.compile
    )


def choose_device(wanted: str) -> torch.device:
    if wanted not in ("cpu", "mps") and (fault := why_cuda_is_unusable()):
        if wanted != "auto":
            raise UserError(f"device={wanted} is not available. {fault}")
        tell_once(f"The GPU cannot be used, so this runs on the CPU. {fault}")
    if wanted == "auto":
        wanted = "cuda" if torch.cuda.is_available() else "cpu"
    if wanted == "cpu":
        return torch.device("cpu")
    asked = torch.device(wanted)
    module, index = torch.get_device_module(asked), asked.index or 0
    count = module.device_count() if module.is_available() else 0
    if index >= count:
        raise UserError(
            f"device={wanted} is not available: torch finds {count or 'no'} {asked.type.upper()} "
            f"GPU{'s' * (count > 1)} here. Use device=auto or device=cpu."
        )
    device = torch.device(asked.type, index)
    if device.type == "cuda":
        require_kernels(device)
    return device


@cache
def tell_once(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def computes_bf16(device: torch.device) -> bool:
    """Whether bf16 has instructions of its own here. Emulated, it is some ten times slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
