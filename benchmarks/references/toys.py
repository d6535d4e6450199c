"""The images, networks and weights that both codes get. A change here outdates every record."""

import math
import zlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rcl.data.examples import Examples
from rcl.data.labels import Labels
from rcl.data.stream import Stream, Task
from rcl.models.backbones import Backbone

CLASS_SIZES = (16, 12, 14, 10, 5, 3)  # two classes a task
PROBES = 6
SECOND_CLASS_SHARE = 0.5


def toy_stream(side: int, *, multi_label: bool) -> Stream:
    """Each class is a pattern under noise. A multi-label image joins its first class's task."""
    random, count = np.random.RandomState(0), len(CLASS_SIZES)
    classes = np.concatenate([np.repeat(range(count), CLASS_SIZES), range(PROBES)])
    truth = np.eye(count, dtype=bool)[classes]
    if multi_label:
        seconds = np.eye(count, dtype=bool)[random.randint(count, size=len(classes))]
        truth |= seconds & (random.rand(len(classes), 1) < SECOND_CLASS_SHARE)
    patterns = random.rand(count, side, side, 3) * random.rand(count, 1, 1, 3)
    mixed = np.tensordot(truth / truth.sum(1, keepdims=True), patterns, 1)
    pixels = torch.from_numpy((200 * mixed + 55 * random.rand(*mixed.shape)).astype(np.uint8))
    ids = torch.arange(len(classes))
    examples = Examples(pixels, Labels.observe(torch.from_numpy(truth)), ids)
    members = [np.flatnonzero(classes[:-PROBES] // 2 == task) for task in range(count // 2)]
    return Stream(
        name="toy",
        class_names=tuple(map(str, range(count))),
        multi_label=multi_label,
        mean=(0.0,) * 3,
        std=(1.0,) * 3,
        tasks=tuple(Task((2 * n, 2 * n + 1), torch.from_numpy(m)) for n, m in enumerate(members)),
        train=examples[:-PROBES],
        validation={},
        scored={"default": examples[-PROBES:]},
    )


def smooth_network(batch_norm: bool = True) -> Backbone:
    """Without ReLU, at whose kink two codes' rounding would grow into different gradients."""

    def stage(inputs: int, outputs: int) -> nn.Module:
        norm = nn.BatchNorm2d(outputs, momentum=0.5) if batch_norm else nn.Identity()
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), norm, nn.GELU())

    stages = [stage(3, 8), stage(8, 16)]
    return Backbone(stages, nn.AdaptiveAvgPool2d(1), middle_depth=1, features=16)


def seeded(tensors: Iterable[tuple[str, Tensor]], salt: str = "") -> dict[str, Tensor]:
    """Values by name and shape alone, in place of those that torch draws."""
    weights = {}
    for name, tensor in tensors:
        random = np.random.RandomState(zlib.crc32((salt + name).encode()))
        values = torch.from_numpy(random.standard_normal(tensor.shape)).float()
        if tensor.dim() > 1:
            weights[name] = values / math.sqrt(max(tensor[0].numel(), 1))
        elif name.endswith("bias"):
            weights[name] = values / 10
    return weights
