"""A module that a method adds to its network, and that the network's weights describe."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.base.parts import path_of, registered_name
from rcl.data.images.mapped import Images


class Addition(nn.Module):
    """A subclass is built as `Subclass(net, **settings)`, and must be a function of just those.

    It takes effect through the methods below, or through hooks on the network's modules.
    A hook must be a method of a module, since a closure would tie a copy to the original.
    """

    kinds: ClassVar[dict[str, type["Addition"]]] = {}  # all that have been imported
    description: Tensor  # its kind and settings, as the bytes of a JSON text

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Addition.kinds[registered_name(path_of(cls))] = cls

    def change_features(self, features: Tensor, maps: Tensor) -> Tensor:
        """`maps` are the normalised images, as [images, channels, height, width]."""
        return features

    def change_logits(self, logits: Tensor) -> Tensor:
        return logits

    def change_scores(self, scores: Tensor, images: Images, net: Any) -> Tensor:
        """Those of `net.score`, which decide and do not train. `images` are not normalised."""
        return scores


def description_of(kind: type[Addition], settings: Mapping[str, Any]) -> Tensor:
    """As a tensor it travels in any state dict: a checkpoint's, a teacher's or the model's."""
    if not (isinstance(kind, type) and issubclass(kind, Addition)):
        raise UserError(
            f"net.add got {path_of(kind)}. Give a subclass of Addition and its settings, as in "
            "net.add(LoRA, rank=4)."
        )
    try:
        text = json.dumps([registered_name(path_of(kind)), settings])
    except TypeError as error:
        raise UserError(
            f"The settings of {kind.__name__} cannot be saved: {error}. Give plain data."
        ) from error
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8).clone()


def described_additions(
    weights: Mapping[str, Any], prefix: str = "", first: int = 0
) -> list[tuple[str, dict[str, Any]]]:
    """The kind and the settings of each addition in a network's weights, from the `first` on."""
    found: list[tuple[str, dict[str, Any]]] = []
    while (key := f"{prefix}additions.{first + len(found)}.description") in weights:
        kind, settings = json.loads(bytes(weights[key].tolist()))
        found.append((kind, settings))
    return found
