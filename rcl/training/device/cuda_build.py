"""Whether the installed torch can use this machine's GPU, and which build could if not."""

import re
import shutil
import warnings
from importlib import metadata

import torch

from rcl.base.errors import UserError, first_line

# Of torch's builds, CUDA 12.6 has the oldest GPUs and drivers, and CUDA 13 the newest GPUs.
OLDER_BUILD, NEWER_BUILD = "cu126", "cu130"
OLDEST_CAPABILITY, OLDEST_DRIVER = (5, 0), (12, 0)  # that the older build can use
NO_GPU = ("Found no NVIDIA driver", "No CUDA GPUs are available")


def why_cuda_is_unusable() -> str | None:
    """The cause and the remedy. None where CUDA works, or where there is no GPU to use."""
    if torch.version.cuda is None:
        if torch.cuda.is_available() or not shutil.which("nvidia-smi"):
            return None
        return f"This torch was built without CUDA.\nRun: {install_command(NEWER_BUILD)}"
    complaint = start_up_complaint()
    if complaint is None or any(sign in complaint for sign in NO_GPU):
        return None
    found = re.search(r"too old \(found version (\d+)\)", complaint)
    if not found:
        return f"CUDA does not start: {complaint.partition('. ')[0]}.\nCheck it with nvidia-smi."
    major, minor = int(found[1]) // 1000, int(found[1]) % 1000 // 10
    other_build = f", or run: {install_command(OLDER_BUILD)}"
    return (
        f"The NVIDIA driver is too old: it supports CUDA {major}.{minor}, and this torch was "
        f"built for CUDA {torch.version.cuda}.\n"
        f"Update the driver{other_build if (major, minor) >= OLDEST_DRIVER else '.'}"
    )


def start_up_complaint() -> str | None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    if caught:
        return str(caught[0].message).removeprefix("CUDA initialization: ")
    try:
        torch.cuda.init()  # torch warns only its first caller, which may have been a library
    except RuntimeError as error:
        return first_line(error)
    return None


def require_kernels(device: torch.device) -> None:
    """Refuse a GPU that torch lists, but has no compiled code for."""
    if torch.version.cuda is None:  # ROCm names its architectures otherwise
        return
    try:
        capability = torch.cuda.get_device_capability(device)
    except RuntimeError:  # the first job on it reports that
        return
    built = torch.cuda.get_arch_list()
    if not built or any(runs_on(architecture, capability) for architecture in built):
        return
    remedy = "Use device=cpu."
    if capability >= OLDEST_CAPABILITY:
        is_older = capability < min(map(capability_of, built))
        remedy = (
            f"Use device=cpu, or run: {install_command(OLDER_BUILD if is_older else NEWER_BUILD)}"
        )
    raise UserError(
        f"{device} ({torch.cuda.get_device_name(device)}) is an sm_{capability[0]}{capability[1]} "
        f"GPU, and this torch was built for {', '.join(built)} only.\n{remedy}"
    )


def runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_) runs within its major version, and PTX (compute_) on any later GPU."""
    built = capability_of(architecture)
    return built <= capability and (
        architecture.startswith("compute_") or built[0] == capability[0]
    )


def capability_of(architecture: str) -> tuple[int, int]:
    return divmod(int(re.sub(r"\D", "", architecture)), 10)


def install_command(build: str) -> str:
    pins = [
        f"{name}=={metadata.version(name).partition('+')[0]}" for name in ("torch", "torchvision")
    ]
    index = f"https://download.pytorch.org/whl/{build}"
    return f"pip install --force-reinstall {' '.join(pins)} --index-url {index}"
