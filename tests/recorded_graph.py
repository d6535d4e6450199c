"""A stand-in for a CUDA graph on the CPU, with the same limits.

A replay runs no Python of the step. It repeats the recorded operations, with the recorded numbers,
on the recorded memory.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        given = pinned([args, kwargs or {}])
        result = func(*args, **kwargs or {})
        if (
            func.namespace == "aten"
            and not func.is_view
            and torch.Tag.inplace_view not in func.tags
        ):
            self.calls.append((func, *given, pinned(result)))
        return result


def pinned(tree):
    return tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


def capture(step):
    with Recorder() as recorder:
        step()

    @torch.no_grad()
    def replay():
        for func, args, kwargs, kept in recorder.calls:
            for old, new in zip(tree_leaves(kept), tree_leaves(func(*args, **kwargs)), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    return replay
