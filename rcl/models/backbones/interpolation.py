"""Interpolation with a deterministic gradient, for the position embeddings of models."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def deterministic_interpolation(device: torch.device) -> AbstractContextManager[Any]:
    """CUDA's own backward pass adds in any order, so `deterministic=true` would refuse it."""
    is_needed = torch.is_grad_enabled() and torch.are_deterministic_algorithms_enabled()
    return MatrixInterpolation() if is_needed and device.type != "cpu" else nullcontext()


class MatrixInterpolation(TorchFunctionMode):
    """Within it, a library's call of `interpolate` on something that is trained is replaced."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        is_trained = func is F.interpolate and args[0].requires_grad
        # For plain bilinear interpolation, torch has a deterministic way of its own.
        if is_trained and (kwargs["mode"] == "bicubic" or kwargs["antialias"]):
            return by_matrices(args[0], **kwargs)
        return func(*args, **kwargs)


def by_matrices(maps: Tensor, size: Any = None, scale_factor: Any = None, **options: Any) -> Tensor:
    """Interpolation is linear along each axis, so that of an identity matrix gives its weights."""

    def weights(axis: int) -> Tensor:
        length = maps.shape[2 + axis]
        identity = torch.eye(length, device=maps.device)[None, None]
        if size is not None:
            return F.interpolate(identity, (along(axis, size), length), **options)[0, 0]
        return F.interpolate(identity, None, (along(axis, scale_factor), 1.0), **options)[0, 0]

    with torch.autocast(maps.device.type, enabled=False):
        resized = weights(0) @ maps.float() @ weights(1).T
    if maps.is_contiguous(memory_format=torch.channels_last):  # its caller may `view` it
        resized = resized.contiguous(memory_format=torch.channels_last)
    return resized.to(maps.dtype)


def along(axis: int, setting: Any) -> Any:
    return setting[axis] if isinstance(setting, Sequence) else setting
