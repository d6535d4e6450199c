"""Small trained changes to a transformer's blocks. Each starts as no change at all."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.models.addition import Addition
from rcl.models.blocks import Block, require_effect, transformer_blocks
from rcl.models.network import Network


class LowRankUpdate(nn.Module):
    """Adds `scale * up(down(x))` to a linear layer's outputs, from the output `first` on."""

    def __init__(self, layer: nn.Linear, rank: int, scale: float, first: int, count: int) -> None:
        super().__init__()
        self.down = nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Linear(rank, count, bias=False)
        nn.init.zeros_(self.up.weight)
        self.scale, self.margins = scale, (first, layer.out_features - first - count)
        layer.register_forward_hook(self.added_to)

    def forward(self, inputs: Tensor) -> Tensor:
        return F.pad(self.scale * self.up(self.down(inputs)), self.margins)

    def added_to(self, layer: nn.Module, inputs: Any, outputs: Tensor) -> Tensor:
        return outputs + self(inputs[0])


class LoRA(Addition):
    """Low-rank updates (Hu et al., 2022).

    `on` lists "q", "k" and "v", or "qkv" for one update to each layer that computes any of them,
    or the names of a block's other linear layers, such as "proj" and "fc1".
    """

    def __init__(
        self,
        net: Network,
        rank: int = 8,
        on: Sequence[str] = ("qkv",),
        blocks: Sequence[int] | None = None,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        check_range("The rank of LoRA", rank, at_least=1)
        self.updates = nn.ModuleList()
        for block in transformer_blocks(net, blocks, "LoRA"):
            if hasattr(block.attention, "qkv_bias_separate"):  # or it would bypass its layer
                block.attention.qkv_bias_separate = True  # type: ignore[assignment]
            for name in [on] if isinstance(on, str) else on:
                for layer, first, count in outputs_named(block, name):
                    self.updates.append(LowRankUpdate(layer, rank, scale, first, count))
        require_effect(net, self.updates, "LoRA", "Choose other layers with `on`.")


def outputs_named(block: Block, name: str) -> list[tuple[nn.Linear, int, int]]:
    """Each layer that the name means, with the first and the number of its outputs."""
    projections = block.projections()
    if name == "qkv":
        return [(layer, 0, layer.out_features) for layer in projections.values()]
    for letters, layer in projections.items():
        if name in list(letters):
            # Some models order a fused layer's outputs by head, or give its parts other sizes.
            by_head = getattr(block.attention, "head_first", hasattr(block.attention, "key_dim"))
            if len(letters) > 1 and by_head:
                raise UserError(f"This attention mixes q, k and v. Use on=['qkv'] for '{name}'.")
            count = layer.out_features // len(letters)
            return [(layer, letters.index(name) * count, count)]
    layers = {n: m for n, m in block.module.named_modules() if isinstance(m, nn.Linear)}
    found = [layer for path, layer in layers.items() if f".{path}".endswith(f".{name}")]
    if not found:
        raise UserError(
            f"A block has no layer '{name}'. Choose from: q, k, v, {', '.join(layers)}."
        )
    return [(layer, 0, layer.out_features) for layer in found]


class Bottleneck(nn.Module):
    def __init__(
        self,
        mlp: nn.Module,
        width: int,
        scale: float,
        dropout: float,
        norm: nn.Module | None = None,
    ) -> None:
        """With the MLP's `norm`, it reads the tokens before they are normalised."""
        super().__init__()
        first, *_, last = (layer for layer in mlp.modules() if isinstance(layer, nn.Linear))
        self.down, self.up = (
            nn.Linear(first.in_features, width),
            nn.Linear(width, last.out_features),
        )
        for weight in self.up.parameters():
            nn.init.zeros_(weight)
        self.scale, self.dropout = scale, nn.Dropout(dropout)
        self.unnormalised: list[Tensor] = []
        if norm:
            norm.register_forward_pre_hook(self.keep)
        mlp.register_forward_hook(self.added_to)

    def keep(self, norm: nn.Module, inputs: Any) -> None:
        self.unnormalised[:] = inputs[:1]

    def forward(self, tokens: Tensor) -> Tensor:
        return self.scale * self.up(self.dropout(self.down(tokens).relu()))

    def added_to(self, mlp: nn.Module, inputs: Any, outputs: Tensor) -> Tensor:
        return outputs + self(self.unnormalised.pop() if self.unnormalised else inputs[0])


class Adapter(Addition):
    """A bottleneck beside each block's MLP (Chen et al., 2022).

    It reads what the MLP reads or, with `before_norm`, what the MLP's normalisation reads.
    """

    def __init__(
        self,
        net: Network,
        width: int = 64,
        blocks: Sequence[int] | None = None,
        scale: float = 0.1,
        dropout: float = 0.0,
        before_norm: bool = False,
    ) -> None:
        super().__init__()
        check_range("The width of Adapter", width, at_least=1)
        norms = {
            mlp_of(block): getattr(block.module, "norm2", None) if before_norm else None
            for block in transformer_blocks(net, blocks, "Adapter")
        }
        self.bottlenecks = nn.ModuleList(
            Bottleneck(mlp, width, scale, dropout, norm) for mlp, norm in norms.items()
        )
        require_effect(net, self.bottlenecks, "Adapter", "Use LoRA.")


def mlp_of(block: Block) -> nn.Module:
    for name, child in block.module.named_children():
        layers = sum(isinstance(layer, nn.Linear) for layer in child.modules())
        if name.startswith(("mlp", "ffn")) and layers >= 2:
            return child
    raise UserError("Adapter needs blocks with an MLP of linear layers. Use LoRA.")
