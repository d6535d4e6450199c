"""Start the new classes' rows of the head from the present features.

A random row would send its first, large gradients into weights that have already learned.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Examples
from rcl.discriminant.solver import solve_shrunk
from rcl.models.network import Network

MOST_IMAGES = 2048
SHRINKAGE = 0.1
SIGMOID_SLOPE = 0.25


def imprint(net: Network, data: Examples, classes: Tensor) -> None:
    """Each row becomes the ridge regression of its label. A softmax takes only its direction."""
    sample = data[torch.randperm(len(data), device=classes.device)[:MOST_IMAGES]]
    features, labels, head = net.embed(sample.images), sample.labels, net.head
    if not net.multi_label:
        features = F.normalize(features)
    centred, counts = features - features.mean(0), labels.known.sum(0).clamp_min(1)
    shares = labels.values.sum(0) / counts
    covariances = ((labels.values - shares) * labels.known / counts).T @ centred
    weight = solve_shrunk(centred.T @ centred / len(sample), covariances, SHRINKAGE).to(features)
    if net.multi_label:
        weight /= SIGMOID_SLOPE
        head.bias[classes] = (shares.logit(1e-3) - weight @ features.mean(0))[classes]
    else:
        classes = classes & weight.any(1)  # a task's only class has no direction
        weight = F.normalize(weight) * head.weight.norm(dim=1, keepdim=True)
    head.weight[classes] = weight[classes]
