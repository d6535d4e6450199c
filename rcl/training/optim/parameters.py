"""What a stage trains: its parameter groups, and which parameters a step has left unused."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.base.rules import check_choice, check_range
from rcl.models.addition import Addition
from rcl.models.backbones.base import Backbone

Group = dict[str, Any]
GROUP_KEYS = ("params", "name", "lr", "weight_decay", "momentum", "rows")


def parameter_groups(given: Any, source: str) -> list[Group]:
    """From parameters, or from groups of them. Frozen ones are left out."""
    if not isinstance(given, Iterable) or isinstance(given, Tensor | Mapping):
        raise UserError(f"{source} gave a {type(given).__name__}. Return a list of parameters.")
    entries = list(given)
    loose = [entry for entry in entries if not isinstance(entry, Mapping)]
    groups = [{"params": loose}, *(dict(e) for e in entries if isinstance(e, Mapping))]
    for group in groups:
        for key in group:
            check_choice(f"In {source}, a group's key", key, GROUP_KEYS)
        for key in group.keys() - {"params", "name", "rows"}:
            check_range(f"In {source}, a group's {key}", group[key], at_least=0)
        members = group.get("params")
        members = [members] if isinstance(members, Tensor | None) else list(members)
        if strays := [member for member in members if not isinstance(member, Tensor)]:
            raise UserError(
                f"{source} gave a {type(strays[0]).__name__}. Give parameters, or groups such as "
                '{"params": module.parameters(), "lr": 0.01}.'
            )
        if "rows" in group:
            check_rows(group["rows"], members, source)
        group["params"] = [member for member in members if member.requires_grad]
    trained = [parameter for group in groups for parameter in group["params"]]
    if not trained:
        raise UserError(f"{source} gave no parameter that takes a gradient. Unfreeze some.")
    if len(set(trained)) < len(trained):
        raise UserError(f"{source} gave a parameter twice. Put each in one group.")
    return [group for group in groups if group["params"]]


def check_rows(rows: Any, members: Sequence[Tensor], source: str) -> None:
    is_mask = isinstance(rows, Tensor) and rows.dtype == torch.bool and rows.dim() == 1
    if not is_mask or any(member.shape[:1] != rows.shape for member in members):
        raise UserError(
            f"In {source}, a group's rows must be a boolean mask over the first axis of each of "
            "its parameters, such as self.new for the head's weight."
        )


def hidden_matrices(owners: Iterable[Any]) -> list[Tensor]:
    """The weights of the linear layers in backbones and additions, and so not a head's."""
    modules = [part for owner in owners if isinstance(owner, nn.Module) for part in owner.modules()]
    bodies = [module for module in modules if isinstance(module, Backbone | Addition)]
    layers = [layer for body in bodies for layer in body.modules()]
    matrices = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
    attentions = [layer for layer in layers if isinstance(layer, nn.MultiheadAttention)]
    return matrices + [weight for a in attentions for weight in a.parameters() if weight.dim() == 2]


class UnusedParameters:
    """A strategy sees zeros for them. The optimiser must not, or it would decay them."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self.parameters = parameters
        self._zeros: dict[int, Tensor] | None = None  # of those that no loss of this step has used

    def filled(self, gradient: Sequence[Tensor | None]) -> list[Tensor]:
        zeros = {
            index: torch.zeros_like(self.parameters[index])
            for index, part in enumerate(gradient)
            if part is None
        }
        earlier = zeros if self._zeros is None else self._zeros
        self._zeros = {index: zeros[index] for index in zeros if index in earlier}
        return [zeros[index] if part is None else part for index, part in enumerate(gradient)]

    def left_out(self, gradient: Sequence[Tensor]) -> list[Tensor | None]:
        """Unless the strategy has written a gradient of its own in their place."""
        parts: list[Tensor | None] = list(gradient)
        for index, zeros in (self._zeros or {}).items():
            is_untouched = gradient[index] is zeros and not zeros._version
            if is_untouched or not gradient[index].any():
                parts[index] = None
        self._zeros = None
        return parts
