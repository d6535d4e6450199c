"""Weights and gradients as single vectors, and the gradients of single images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from rcl.data.examples import Examples
from rcl.data.labels import Labels
from rcl.models.network import Network

Loss = Callable[[Tensor, Labels], Tensor]  # of logits and labels

# The most gradient elements in one batch. A processor is fastest while they fit its cache.
BATCHED_ON_CPU, BATCHED_ON_GPU = 2**22, 2**27


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces = vector.split([tensor.numel() for tensor in like])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]


def trained(net: Network) -> dict[str, Tensor]:
    return {name: weight for name, weight in net.named_parameters() if weight.requires_grad}


def batch_gradient(net: Network, examples: Examples, loss: Loss) -> Tensor:
    """The flat gradient of a loss in eval mode, which leaves BatchNorm's statistics alone."""
    with net.evaluating(), torch.enable_grad():
        value = loss(net(examples.pixels).logits, examples.labels)
        return flatten(torch.autograd.grad(value, list(trained(net).values())))


def image_gradients(net: Network, examples: Examples, loss: Loss) -> Iterator[Tensor]:
    """Each image's `batch_gradient`, a few at a time, as [images, weights], and always in fp32."""
    weights = {name: weight.detach() for name, weight in trained(net).items()}

    def image_loss(weights: dict[str, Tensor], *image: Tensor) -> Tensor:
        pixels, values, states = (part[None] for part in image)
        return loss(functional_call(net, weights, pixels).logits, Labels(values, states))

    def batched(part: Examples) -> Tensor:
        with net.evaluating(), torch.no_grad():
            gradients = vmap(grad(image_loss), in_dims=(None, 0, 0, 0))(
                weights, part.pixels, part.labels.values, part.labels.states
            )
        return torch.cat([gradient.flatten(1) for gradient in gradients.values()], dim=1)

    budget = BATCHED_ON_CPU if examples.ids.is_cpu else BATCHED_ON_GPU
    size = min(net.pass_size, max(1, budget // sum(map(Tensor.numel, weights.values()))))
    for start in range(0, len(examples), size):
        part = examples[start : start + size]
        with in_fp32(net):  # vmap's BatchNorm takes no mixed precision
            gradients = batched(part) if size > 1 else batch_gradient(net, part, loss)[None]
        yield gradients


@contextmanager
def in_fp32(net: Network) -> Iterator[None]:
    bf16, net.bf16 = net.bf16, False
    try:
        yield
    finally:
        net.bf16 = bf16
