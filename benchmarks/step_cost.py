"""What an `er` step costs over the bare network's step on 64 fixed images.

A real run trains on random CIFAR-sized images, and a bare step is made after each of its steps.
So the pairs are interleaved, and the run's side holds all its overhead: Lightning, gathering,
augmentation, the buffer, the loss meter and the progress display.
"""

import argparse
import io
import statistics
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import torch
from rich.console import Console
from torch.nn import functional as F

from rcl.buffers.reservoir import Reservoir
from rcl.data.image_set import ImageSet
from rcl.data.long_tail import long_tailed_stream
from rcl.data.stream import Stream
from rcl.models.backbones import BackboneSpec
from rcl.results.terminal import Terminal
from rcl.results.watcher import Position, Watcher
from rcl.settings import HardwareSettings, TrainingSettings
from rcl.strategies.er import ExperienceReplay
from rcl.training.experiment import Experiment
from rcl.training.hardware import Hardware, choose_hardware

TARGET = 1.15
WARM_UP_STEPS = 5
BATCH_SIZE = 32
CLASSES = 10


class BareSteps(Watcher):
    def __init__(self, backbone: BackboneSpec, hardware: Hardware) -> None:
        self.hardware, device = hardware, hardware.device
        self.backbone = backbone.build(channels=3).to(device).to(memory_format=torch.channels_last)
        self.head = torch.nn.Linear(self.backbone.features, CLASSES, device=device)
        parameters = [*self.backbone.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.SGD(parameters, lr=0.01)
        self.images = torch.randn(2 * BATCH_SIZE, 32, 32, 3, device=device).permute(0, 3, 1, 2)
        self.classes = torch.randint(CLASSES, [2 * BATCH_SIZE], device=device)
        self.pairs: list[tuple[float, float]] = []
        self.handed_back = 0.0

    def stepped(self, position: Position) -> None:
        start = self.now()
        bf16 = self.hardware.precision == "bf16"
        with torch.autocast(self.hardware.device.type, torch.bfloat16, bf16):
            logits = self.head(self.backbone(self.images)[0])
        F.cross_entropy(logits.float(), self.classes).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        end = self.now()
        if WARM_UP_STEPS < position.step < position.steps:
            self.pairs.append((start - self.handed_back, end - start))
        self.handed_back = end

    def now(self) -> float:
        self.hardware.synchronize()
        return time.perf_counter()


def random_stream(steps: int) -> Stream:
    """One task of about `steps` batches, and a test image for each class."""
    class_size = steps * BATCH_SIZE // CLASSES
    rows = np.arange((class_size + 1) * CLASSES)
    source = ImageSet(
        class_names=tuple(map(str, range(CLASSES))),
        images=np.random.default_rng(0).integers(256, size=(len(rows), 32, 32, 3), dtype=np.uint8),
        classes=rows % CLASSES,
        is_test=rows < CLASSES,
        mean=(0.5,) * 3,
        std=(0.25,) * 3,
    )
    return long_tailed_stream(
        "noise",
        source,
        tasks=1,
        head_size=class_size,
        imbalance_ratio=1,
        order="ordered",
        split="test",
        seed=0,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--pairs", type=int, default=60)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()

    experiment = Experiment(
        stream=random_stream(WARM_UP_STEPS + options.pairs + 1),
        backbone=BackboneSpec("resnet18", options.width),
        strategy=ExperienceReplay(hidden="masked"),
        buffer=Reservoir(200, once=False),
        settings=TrainingSettings(
            epochs=1, batch_size=BATCH_SIZE, augmentation="crop_flip", checkpoint_seconds=1e9
        ),
        hardware=HardwareSettings(threads=options.threads, precision=options.precision),
    )
    hardware = choose_hardware(experiment.hardware)
    bare = BareSteps(experiment.backbone, hardware)
    with TemporaryDirectory() as folder:
        experiment.run(folder, watchers=[Terminal(Console(file=io.StringIO())), bare])

    low, ratio, high = statistics.quantiles([ours / theirs for ours, theirs in bare.pairs])
    ours, theirs = (1000 * statistics.median(times) for times in zip(*bare.pairs, strict=True))
    print(f"ResNet-18 at width {options.width}; {hardware.describe()}")
    print(f"er step {ours:.0f} ms, bare step {theirs:.0f} ms, over {len(bare.pairs)} pairs")
    print(f"median ratio {ratio:.3f} (quartiles {low:.3f} to {high:.3f}); target {TARGET}")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
