"""ER as it is usually written: eager fp32, with each image augmented on the host."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import transforms

from benchmarks.contender import BATCH_SIZE, CLASSES, MEAN, STD, Case, Turns
from rcl.models.backbones import BackboneSpec

AUGMENT = transforms.Compose(
    [
        transforms.RandomCrop(32, padding=4),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)


class Classifier(nn.Module):
    """rcl's ResNet-18, in torch's default layout."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.backbone = BackboneSpec("resnet18", width).build(channels=3)
        self.head = nn.Linear(self.backbone.features, CLASSES)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images)[0])


def train(case: Case, turns: Turns) -> None:
    (images, classes), device = case.images(), turns.hardware.device
    net, random = Classifier(case.width).to(device), np.random.default_rng(0)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    while True:
        rows = random.integers(len(images), size=2 * BATCH_SIZE)
        batch = torch.stack([AUGMENT(Image.fromarray(image)) for image in images[rows]])
        F.cross_entropy(
            net(batch.to(device)), torch.from_numpy(classes[rows]).to(device)
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
        turns.stepped()
