"""Validation and test images, which a GPU keeps from one evaluation to the next."""

import math
from dataclasses import replace

import torch

from rcl.data.examples import Examples
from rcl.data.images.mapped import Images

KEPT_SHARE_OF_GPU = 0.1  # of its free memory, for all splits and domains together


class HeldOutImages:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._kept: dict[int, tuple[Images, Images]] = {}  # the original keeps its id in use
        self._kept_bytes = 0

    def placed(self, examples: Examples) -> Examples:
        """With the images on the GPU, where they fit. The labels stay on the host for scoring."""
        images, size = examples.images, math.prod(examples.images.shape)
        if id(images) not in self._kept:
            if self.device.type != "cuda" or self._kept_bytes + size > self._room():
                return examples
            self._kept[id(images)] = images, images.to(self.device)
            self._kept_bytes += size
        return replace(examples, images=self._kept[id(images)][1])

    def _room(self) -> float:
        return KEPT_SHARE_OF_GPU * torch.cuda.mem_get_info(self.device)[0]
