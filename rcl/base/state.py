"""One save and load protocol for objects that keep their state in attributes."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rcl.base.errors import UserError

PLAIN_TYPES = (bool, int, float, str, bytes, type(None))


class Stateful:
    """Saves each attribute that is made after `mark_stateless`, so that none can be forgotten.

    Tensors, numbers, strings, and lists, tuples and dicts of them may appear at any time. Parts
    with a `state_dict` of their own are loaded in place, so they must exist by `mark_parts`.
    """

    def mark_stateless(self) -> None:
        self._stateless = {*vars(self), "_stateless", "_parts"}
        self._parts: set[str] = set()

    def mark_parts(self) -> None:
        self._parts = {name for name, part in vars(self).items() if hasattr(part, "state_dict")}

    def state_dict(self) -> dict[str, Any]:
        state = {
            name: value.state_dict() if name in self._parts else value
            for name, value in vars(self).items()
            if name not in self._stateless
        }
        for name, value in state.items():
            if kind := unsavable_type(value):
                raise UserError(
                    f"{type(self).__name__}.{name} holds a {kind}, which a checkpoint cannot "
                    "restore.\nKeep tensors and plain data in attributes. Create modules in "
                    "setup(), or add them to the network with net.add."
                )
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            if name in self._parts:
                getattr(self, name).load_state_dict(saved)
            else:
                setattr(self, name, saved)


def unsavable_type(state: Any) -> str | None:
    for leaf in leaves(state):
        if not isinstance(leaf, Tensor) and type(leaf) not in PLAIN_TYPES:
            return type(leaf).__name__
    return None


def leaves(state: Any) -> Iterator[Any]:
    if isinstance(state, dict):
        state = [*state, *state.values()]
    if type(state) in (list, tuple):
        for part in state:
            yield from leaves(part)
    else:
        yield state


def tensor_bytes(state: Any) -> int:
    return sum(leaf.nbytes for leaf in leaves(state) if isinstance(leaf, Tensor))


def moved(state: Any, device: torch.device) -> Any:
    if isinstance(state, dict):
        return {key: moved(part, device) for key, part in state.items()}
    if type(state) in (list, tuple):
        return type(state)(moved(part, device) for part in state)
    return state.to(device) if isinstance(state, Tensor) else state
