"""BLP's closed forms: what its classifiers are fitted on, and how new classes start."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.augment import Augmentation
from rcl.data.examples import Examples
from rcl.data.images.mapped import Images
from rcl.discriminant.solver import solve_shrunk
from rcl.models.heads.fitted import DiscriminantHead
from rcl.models.method_additions.rotations import FourRotations
from rcl.models.method_additions.views import FourViews
from rcl.models.network import Network

VIEWS_PER_IMAGE, VIEWS_PER_CLASS = 8, 256
ADAPTED_LEAD = 6.0  # logits by which a class's mean may lead the average class
IMPRINTED_FROM = 2048  # images, at most
IMPRINT_SHRINKAGE = 0.1
SIGMOID_SLOPE = 0.25


def augmented_features(
    net: Network, examples: Examples, augment: Augmentation
) -> dict[int, Tensor]:
    """The unit features of augmented images, for each class that has any."""
    positive, features = examples.labels.positive, {}
    for index in positive.any(0).nonzero().flatten().tolist():
        rows = positive[:, index].nonzero().flatten()
        rows = rows[torch.randperm(len(rows), device=rows.device)].repeat(VIEWS_PER_IMAGE)
        images = augment(examples[rows[:VIEWS_PER_CLASS]].pixels)
        with net.uncached():
            features[index] = F.normalize(net.embed(images))
    return features


def block_features(net: Network, images: Images, *, multilayer: bool, centres: bool) -> Tensor:
    """From all blocks, averaged over the network's views, with its rotations side by side.

    The ablations blank features, and so keep the head, the exemplars and the steps.
    """
    additions = {type(each): each for each in net.additions}
    views, rotations = additions.get(FourViews), additions.get(FourRotations)
    features = (views.embed(net, images) if views else net.embed(images))[:, None]
    if rotations:
        features = torch.cat([features, rotations.embed(net, images)], dim=1)
    if not centres:
        features[..., : len(net.backbone.last_blocks()) * net.backbone.features] = 0
    if not multilayer:
        features[..., : -net.backbone.features] = 0
    return features.flatten(1)


def tempering(head: DiscriminantHead) -> float:
    """A factor for its scores. It was fitted on images that it trained on, so it is too sure."""
    present = head.means.any(1)
    scores = head.predict(head.means)[present][:, present]
    lead = float((scores.diagonal() - scores.mean(1)).mean().detach())
    return ADAPTED_LEAD / max(lead, ADAPTED_LEAD)


def imprint(net: Network, data: Examples, classes: Tensor) -> None:
    """Each row becomes the ridge regression of its label. A softmax takes only its direction.

    A random row would send its first, large gradients into weights that have already learned.
    """
    sample = data[torch.randperm(len(data), device=classes.device)[:IMPRINTED_FROM]]
    features, labels, head = net.embed(sample.images), sample.labels, net.head
    if not net.multi_label:
        features = F.normalize(features)
    centred, counts = features - features.mean(0), labels.known.sum(0).clamp_min(1)
    shares = labels.values.sum(0) / counts
    with_labels = ((labels.values - shares) * labels.known / counts).T @ centred
    covariance = centred.T @ centred / len(sample)
    weight = solve_shrunk(covariance, with_labels, IMPRINT_SHRINKAGE).to(features)
    if net.multi_label:
        weight /= SIGMOID_SLOPE
        head.bias[classes] = (shares.logit(1e-3) - weight @ features.mean(0))[classes]
    else:
        classes = classes & weight.any(1)  # a task's only class has no direction
        weight = F.normalize(weight) * head.weight.norm(dim=1, keepdim=True)
    head.weight[classes] = weight[classes]
