"""Losses that hold a student to its teacher."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.losses.classification import MASKED_LOGIT


def feature_distance(student: Tensor, teacher: Tensor) -> Tensor:
    return F.mse_loss(student.float(), teacher.float())


def cosine_distance(student: Tensor, teacher: Tensor) -> Tensor:
    return (1 - F.cosine_similarity(student, teacher)).mean()


def pooled_map_distance(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    """PODNet's spatial loss: each squared map is summed along its height and along its width."""

    def pooled(maps: Tensor) -> Tensor:
        squares = maps.float().square()
        return F.normalize(torch.cat([squares.sum(2).flatten(1), squares.sum(3).flatten(1)], 1))

    pairs = zip(student, teacher, strict=True)
    return torch.stack([(pooled(s) - pooled(t)).norm(dim=1).mean() for s, t in pairs]).mean()


def softmax_divergence(
    student: Tensor, teacher: Tensor, classes: Tensor, temperature: float
) -> Tensor:
    """KL(teacher || student) of the softmax over `classes`, with no temperature-squared factor."""

    def log_softmax(logits: Tensor) -> Tensor:
        return (logits / temperature).masked_fill(~classes, MASKED_LOGIT).log_softmax(1)

    return F.kl_div(
        log_softmax(student), log_softmax(teacher), reduction="batchmean", log_target=True
    )


def sigmoid_cross_entropy(student: Tensor, teacher: Tensor, cells: Tensor) -> Tensor:
    """The mean BCE of the student's logits in `cells`, with the teacher's sigmoids as targets."""
    losses = F.binary_cross_entropy_with_logits(student, teacher.sigmoid(), reduction="none")
    return losses.masked_fill(~cells, 0).sum() / cells.expand_as(losses).sum().clamp_min(1)


def prototype_distance(student: Tensor, teacher: Tensor, classes: Tensor) -> Tensor:
    """The summed Euclidean distance between the normalised head weights of `classes`."""
    distances = (F.normalize(student) - F.normalize(teacher)).norm(dim=1)
    return distances.masked_fill(~classes, 0).sum()
