"""The floor: a strategy's network passes on fixed images, in rcl's precision and layout."""

import copy

import torch
from torch.nn import functional as F

from benchmarks.contender import BATCH_SIZE, CLASSES, Case, Turns
from rcl.base.heap import keep_freed_memory
from rcl.models.backbones import BackboneSpec

# Each pass's size, in batches.
PASSES = {"er": [2], "derpp": [1, 1, 1], "derpp_one_draw": [2], "rclp": [2], "pbr": [2]}


def train(case: Case, turns: Turns) -> None:
    device, bf16 = turns.hardware.device, turns.hardware.precision == "bf16"
    backbone = BackboneSpec("resnet18", case.width).build(channels=3)
    backbone.to(device).to(memory_format=torch.channels_last)
    head = torch.nn.Linear(backbone.features, CLASSES, device=device)
    teacher = copy.deepcopy(backbone).eval() if case.strategy in ("rclp", "pbr") else None
    optimizer = torch.optim.SGD([*backbone.parameters(), *head.parameters()], 0.01, fused=True)
    sizes = [batches * BATCH_SIZE for batches in PASSES[case.strategy]]
    images = torch.randn(sum(sizes), 32, 32, 3, device=device).permute(0, 3, 1, 2).split(sizes)
    classes = torch.randint(CLASSES, [sum(sizes)], device=device)
    keep_freed_memory()
    while True:
        with torch.autocast(device.type, torch.bfloat16, bf16):
            features = torch.cat([backbone(part)[0] for part in images])
            if teacher:
                with torch.no_grad():
                    (teacher.middle if case.strategy == "rclp" else teacher)(images[0])
        F.cross_entropy(head(features.float()), classes).backward()
        optimizer.step()
        optimizer.zero_grad()
        turns.stepped()
