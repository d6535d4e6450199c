"""Find a transformer's blocks, and make sure that what is attached to them takes effect."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import nn

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.models.backbones.base import USUAL_SIDE
from rcl.models.network import Network

FUSED_PROJECTIONS = {"qkv": "qkv", "to_qkv": "qkv", "kv": "kv"}
SINGLE_PROJECTIONS = {
    name: letter
    for letter, word in zip("qkv", ("query", "key", "value"), strict=True)
    for name in (letter, f"{letter}_proj", word)
}
PROJECTIONS = FUSED_PROJECTIONS | SINGLE_PROJECTIONS  # what each layer's outputs are, by its name


class Block(NamedTuple):
    module: nn.Module
    attention: nn.Module

    def projections(self) -> dict[str, nn.Linear]:
        return projections_of(self.attention)


def projections_of(attention: nn.Module) -> dict[str, nn.Linear]:
    """By what they compute: "qkv", "kv", "q", "k" or "v"."""
    return {
        PROJECTIONS[name]: layer
        for name, child in attention.named_children()
        if name in PROJECTIONS
        for layer in [linear_in(child)]
        if layer
    }


def linear_in(module: nn.Module) -> nn.Linear | None:
    """The module itself, or the layer that it wraps together with a normalisation."""
    return next((layer for layer in module.modules() if isinstance(layer, nn.Linear)), None)


def transformer_blocks(net: Network, chosen: Sequence[int] | None, kind: str) -> list[Block]:
    """`chosen` counts from 0, or back from -1. None is all."""
    blocks = [
        Block(module, child)
        for module in net.backbone.modules()
        for child in module.children()
        if projections_of(child)
    ]
    if not blocks:
        raise UserError(
            f"{kind} needs a transformer whose attention has linear layers, and this backbone is "
            "none. Use one such as backbone=timm backbone.model=vit_tiny_patch16_224."
        )
    if chosen is not None and not (chosen and all(-len(blocks) <= i < len(blocks) for i in chosen)):
        raise UserError(
            f"{kind} cannot go on blocks {list(chosen)}, as the backbone has {len(blocks)}. "
            f"Give numbers from 0 to {len(blocks) - 1}."
        )
    return blocks if chosen is None else [blocks[index] for index in chosen]


def require_effect(net: Network, modules: Iterable[nn.Module], kind: str, remedy: str) -> None:
    """Pass blank images through the backbone, which must call each of the modules."""
    uncalled, side = set(modules), net.side or USUAL_SIDE
    blank = net.mean.new_zeros(2, side, side, len(net.mean))
    with ExitStack() as hooks, net.evaluating(), torch.no_grad():
        for module in list(uncalled):
            module.to(blank.device)
            hooks.enter_context(module.register_forward_hook(lambda m, *_: uncalled.discard(m)))
        try:
            net.backbone(net.normalised(blank))
            cause = "its blocks pass the place by" if uncalled else None
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            if is_out_of_memory(error):
                raise
            cause = first_line(error)
    if cause:
        raise UserError(f"{kind} cannot go on this backbone: {cause}.\n{remedy}")
