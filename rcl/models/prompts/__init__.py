"""Learned inputs to a transformer's blocks: as tokens, or as attention's keys and values."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from rcl.base.rules import check_range
from rcl.models.addition import Addition
from rcl.models.blocks import Block, require_effect, transformer_blocks
from rcl.models.network import Network

INITIAL_SPREAD = 0.02


class Learned(nn.Module):
    """The same values for every image, unless `given` holds each image's own."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(INITIAL_SPREAD * torch.randn(shape))
        self.given: Tensor | None = None  # [images, *shape]
        self.is_on = True

    def forward(self, rows: int) -> Tensor:
        """A model that attends within windows has several rows for each image."""
        if self.given is None:
            return self.weight.expand(rows, *self.weight.shape)
        if rows == self.given.shape[0]:
            return self.given
        return self.given.repeat_interleave(rows // len(self.given), dim=0)


class PromptTokens(Learned):
    def __init__(self, first: Block, last: Block, length: int) -> None:
        super().__init__(length, next(iter(first.projections().values())).in_features)
        first.module.register_forward_pre_hook(self.appended)
        last.module.register_forward_hook(self.removed)

    def appended(self, block: nn.Module, inputs: Any) -> Any:
        if not self.is_on:
            return inputs
        tokens, *rest = inputs
        self.longer = tokens.shape[1] + len(self.weight)
        return torch.cat([tokens, self(tokens.shape[0]).to(tokens.dtype)], dim=1), *rest

    def removed(self, block: nn.Module, inputs: Any, tokens: Tensor) -> Tensor:
        # A block of class attention returns the class token alone.
        is_longer = self.is_on and tokens.shape[1] == self.longer
        return tokens[:, : -len(self.weight)] if is_longer else tokens


class Prompts(Addition):
    """Learned tokens (Jia et al., 2022), for models whose blocks take any number of tokens.

    Each block gets its own. Or, if not `deep`, one set passes from the first block to the last.
    """

    def __init__(
        self, net: Network, length: int = 5, blocks: Sequence[int] | None = None, deep: bool = True
    ) -> None:
        super().__init__()
        check_range("The length of Prompts", length, at_least=1)
        chosen = transformer_blocks(net, blocks, "Prompts")
        spans = [(block, block) for block in chosen] if deep else [(chosen[0], chosen[-1])]
        self.prompts = nn.ModuleList(PromptTokens(first, last, length) for first, last in spans)
        remedy = "Its tokens have fixed places. Use Prefixes, which add none."
        require_effect(net, self.prompts, "Prompts", remedy)


class Prefix(Learned):
    """Keys and values of shape [2, length, width], which every query of one block attends to."""

    def __init__(self, block: Block, length: int) -> None:
        letters, layer = next(item for item in block.projections().items() if "v" in item[0])
        super().__init__(2, length, layer.out_features // len(letters))
        self.modes: list[PrefixedAttention] = []
        block.attention.fused_attn = True  # type: ignore[assignment]
        block.attention.register_forward_pre_hook(self.enter)
        block.attention.register_forward_hook(self.leave, prepend=True, always_call=True)

    def enter(self, attention: nn.Module, inputs: Any) -> None:
        self.modes.append(PrefixedAttention(self).__enter__())

    def leave(self, attention: nn.Module, inputs: Any, outputs: Any) -> None:
        self.modes.pop().__exit__(None, None, None)


class PrefixedAttention(TorchFunctionMode):
    """Models make their keys in many ways, and all end in torch's one attention function."""

    def __init__(self, prefix: Prefix) -> None:
        super().__init__()
        self.prefix = prefix

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is F.scaled_dot_product_attention and self.prefix.is_on:
            return self.attend(*args, **kwargs or {})
        return func(*args, **kwargs or {})

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, **options: Any
    ) -> Tensor:
        prefix = self.prefix(key.shape[0]).to(key.dtype).unflatten(3, (key.shape[1], -1))
        keys, values = prefix.transpose(2, 3).unbind(1)
        if attn_mask is not None:
            open_to_all = True if attn_mask.dtype == torch.bool else 0.0
            attn_mask = F.pad(attn_mask, (keys.shape[2], 0), value=open_to_all)
        key, value = torch.cat([keys, key], dim=2), torch.cat([values, value], dim=2)
        return F.scaled_dot_product_attention(query, key, value, attn_mask, **options)


class Prefixes(Addition):
    """Prefix tuning (Li and Liang, 2021), the form of prompt that DualPrompt uses."""

    def __init__(self, net: Network, length: int = 5, blocks: Sequence[int] | None = None) -> None:
        super().__init__()
        check_range("The length of Prefixes", length, at_least=1)
        chosen = transformer_blocks(net, blocks, "Prefixes")
        self.prompts = nn.ModuleList(Prefix(block, length) for block in chosen)
        require_effect(net, self.prompts, "Prefixes", "Use LoRA or Adapter.")
