"""Which of a network's modules are in eval mode, and which weights are frozen."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

Modes = dict[str, list[str]]  # names, by mode


@contextmanager
def evaluating(net: nn.Module) -> Iterator[None]:
    """Eval mode for a while, after which each module has its own mode back."""
    modes = [(module, module.training) for module in net.modules()]
    net.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def modes_of(net: nn.Module) -> Modes:
    """A state dict holds none of this, and a method may change it from task to task."""
    return {
        "frozen": [name for name, weight in net.named_parameters() if not weight.requires_grad],
        "evaluating": [name for name, module in net.named_modules() if not module.training],
        "held": [name for name, part in net.named_modules() if vars(part).get("frozen") is True],
    }


def restore_modes(net: nn.Module, modes: Modes) -> None:
    frozen, in_eval_mode = set(modes["frozen"]), set(modes["evaluating"])
    for name, weight in net.named_parameters():
        weight.requires_grad_(name not in frozen)
    for name, module in net.named_modules():
        module.training = name not in in_eval_mode
        if isinstance(vars(module).get("frozen"), bool):  # a backbone's, which `train` respects
            vars(module)["frozen"] = name in modes["held"]
