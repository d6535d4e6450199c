"""Prompts that are chosen for each image, by what the backbone makes of it without any."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.models.addition import Addition
from rcl.models.blocks import require_effect, transformer_blocks
from rcl.models.network import Network
from rcl.models.prompts import Learned, Prefix, PromptTokens

REMEDY = "Use a plain vision transformer from timm, such as backbone=vit_b16."


def uniform(*shape: int) -> nn.Parameter:
    return nn.Parameter(2 * torch.rand(shape) - 1)


class PromptPool(Addition):
    """Each pass through the backbone starts with one without prompts, which gives the queries."""

    match: Tensor  # of the last training pass: the mean cosine of the queries and their keys

    def attach(
        self, net: Network, chosen: Sequence[Learned], fixed: Sequence[Learned] = ()
    ) -> None:
        """`choose` gives the values of the `chosen` prompts. The `fixed` ones have their own."""
        self.chosen, self.fixed = nn.ModuleList(chosen), nn.ModuleList(fixed)
        self.chosen.requires_grad_(False)
        require_effect(net, [*chosen, *fixed], type(self).__name__, REMEDY)
        net.backbone.register_forward_pre_hook(self.give)
        net.backbone.register_forward_hook(self.take_back)

    def choose(self, queries: Tensor) -> Sequence[Tensor]:
        """From unit queries, to each image's values for each chosen prompt."""
        raise NotImplementedError

    def give(self, backbone: nn.Module, inputs: Any) -> None:
        self.switch(on=False)
        with torch.no_grad():
            queries = F.normalize(backbone.forward(*inputs)[0].float())  # without this hook
        self.switch(on=True)
        with torch.autocast(queries.device.type, enabled=False):
            for prompt, values in zip(self.chosen, self.choose(queries), strict=True):
                vars(prompt)["given"] = values

    def take_back(self, *_: Any) -> None:
        for prompt in self.chosen:
            vars(prompt)["given"] = None

    def switch(self, *, on: bool) -> None:
        for prompt in (*self.chosen, *self.fixed):
            vars(prompt)["is_on"] = on


class TokenPool(PromptPool):
    """L2P's. The prompts of the nearest keys join the tokens, and the head reads their outputs."""

    def __init__(self, net: Network, size: int, length: int, chosen: int) -> None:
        super().__init__()
        blocks, self.count = transformer_blocks(net, None, "L2P"), chosen
        self.outputs: list[Tensor] = []
        blocks[-1].module.register_forward_hook(self.keep)  # before the prompts are removed
        tokens = PromptTokens(blocks[0], blocks[-1], chosen * length)
        self.keys = uniform(size, net.backbone.features)
        self.prompts = uniform(size, length, tokens.weight.shape[1])
        # In a list, so that it stays the backbone's own.
        self.final_norm = [m for m in net.backbone.modules() if isinstance(m, nn.LayerNorm)][-1:]
        self.attach(net, [tokens])

    def choose(self, queries: Tensor) -> Sequence[Tensor]:
        cosines = queries @ F.normalize(self.keys).T
        nearest = cosines.topk(self.count).indices
        if self.training:  # the batch votes, which would make a prediction depend on its batch
            votes = torch.zeros_like(cosines).scatter(1, nearest, 1).sum(0)
            nearest = votes.sort(descending=True, stable=True).indices[: self.count]
            nearest = nearest.expand(len(queries), -1)
            self.match = cosines.gather(1, nearest).sum(1).mean()
        return [self.prompts[nearest].flatten(1, 2)]

    def keep(self, block: nn.Module, inputs: Any, tokens: Tensor) -> None:
        self.outputs[:] = [tokens[:, -self.count * self.prompts.shape[1] :]]

    def change_features(self, features: Tensor, maps: Tensor) -> Tensor:
        return self.final_norm[0](self.outputs.pop()).mean(1)


class ExpertPool(PromptPool):
    """DualPrompt's. All tasks share some prefixes, and each has a key and prefixes of its own."""

    task: Tensor  # the latest

    def __init__(
        self, net: Network, tasks: int, length: int, general: list[int], expert: list[int]
    ) -> None:
        super().__init__()
        shared, own = (
            [Prefix(block, length) for block in transformer_blocks(net, blocks, "DualPrompt")]
            for blocks in (general, expert)
        )
        for prefix in shared:
            nn.init.uniform_(prefix.weight, -1, 1)
        self.keys = uniform(tasks, net.backbone.features)
        self.prompts = uniform(tasks, len(own), *own[0].weight.shape)
        self.register_buffer("task", torch.zeros(1, dtype=torch.int64))
        self.attach(net, own, shared)

    def choose(self, queries: Tensor) -> Sequence[Tensor]:
        cosines = queries @ F.normalize(self.keys).T
        if self.training:
            tasks = self.task.expand(len(queries))
            self.match = cosines.gather(1, tasks[:, None]).mean()
        else:
            is_to_come = torch.arange(len(self.keys), device=queries.device) > self.task
            tasks = cosines.masked_fill(is_to_come, -torch.inf).argmax(1)
        return self.prompts[tasks].unbind(1)


class ComponentPool(PromptPool):
    """CODA-Prompt's. A block's prefix is a sum of components, each weighted by its key's cosine."""

    in_use: Tensor

    def __init__(self, net: Network, size: int, length: int, blocks: list[int]) -> None:
        """Of a component's `length`, half are keys and half are values."""
        super().__init__()
        chosen = transformer_blocks(net, blocks, "CODA-Prompt")
        prefixes = [Prefix(block, length // 2) for block in chosen]
        self.keys = uniform(size, len(chosen), net.backbone.features)
        self.attention = uniform(*self.keys.shape)
        self.prompts = uniform(size, len(chosen), *prefixes[0].weight.shape)
        self.register_buffer("in_use", torch.zeros(size, dtype=torch.bool))
        self.attach(net, prefixes)

    def choose(self, queries: Tensor) -> Sequence[Tensor]:
        attended = queries[:, None, None] * self.attention
        weights = F.cosine_similarity(attended, self.keys, dim=3) * self.in_use[:, None]
        return torch.einsum("ncb,cbklw->bnklw", weights, self.prompts).unbind()
