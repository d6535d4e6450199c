"""Classification losses. Each is the mean over what is known, and skips unknown cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.data.labels import Labels

# Finite, so that a masked class's zero target times its log-probability is not NaN.
MASKED_LOGIT = -1e9


@dataclass
class Criterion(ABC):
    multi_label_choices: ClassVar[tuple[bool, ...]] = (False, True)

    def attach(self, *, multi_label: bool, class_shares: Callable[[], Tensor]) -> None:
        """`class_shares` gives each class's present share of a step's new and replayed images."""
        if multi_label not in self.multi_label_choices:
            kind = "multi" if multi_label else "single"
            raise UserError(f"{type(self).__name__} cannot train a {kind}-label stream.")
        self.multi_label = multi_label
        self.class_shares = class_shares

    @abstractmethod
    def __call__(self, logits: Tensor, labels: Labels) -> Tensor: ...


@dataclass
class CrossEntropy(Criterion):
    """The softmax spans the classes whose cells are known."""

    multi_label_choices = (False,)

    def __call__(self, logits: Tensor, labels: Labels) -> Tensor:
        return mean_over_images(-known_log_softmax(logits, labels), labels)


@dataclass
class LogitAdjusted(CrossEntropy):
    """Menon et al. (2021), with the classes' shares of stream and buffer together as the prior."""

    def __call__(self, logits: Tensor, labels: Labels) -> Tensor:
        shares = self.class_shares()
        return super().__call__(logits + shares.log(), labels.only(shares > 0))


@dataclass
class BinaryCrossEntropy(Criterion):
    def __call__(self, logits: Tensor, labels: Labels) -> Tensor:
        cells = F.binary_cross_entropy_with_logits(logits, labels.values, reduction="none")
        return mean_over_cells(cells, labels)


@dataclass
class Focal(Criterion):
    """Lin et al. (2017), without class weights: on the softmax, or on each class's sigmoid."""

    gamma: float

    def __call__(self, logits: Tensor, labels: Labels) -> Tensor:
        if not self.multi_label:
            return mean_over_images(focal(known_log_softmax(logits, labels), self.gamma), labels)
        positive = focal(F.logsigmoid(logits), self.gamma)
        negative = focal(F.logsigmoid(-logits), self.gamma)
        return mean_over_cells(by_label(positive, negative, labels), labels)


@dataclass
class Asymmetric(Criterion):
    """Ridnik et al. (2021): negatives are focused harder, and ignored below a margin.

    As in their code, the focusing weights have no gradient.
    """

    gamma_positive: float
    gamma_negative: float
    margin: float

    multi_label_choices = (True,)

    def __call__(self, logits: Tensor, labels: Labels) -> Tensor:
        present = F.logsigmoid(logits)
        absent = ((-logits).sigmoid() + self.margin).clamp(1e-8, 1).log()
        positive = -focus(present.detach(), self.gamma_positive) * present
        negative = -focus(absent.detach(), self.gamma_negative) * absent
        return mean_over_cells(by_label(positive, negative, labels), labels)


def focal(log_probability: Tensor, gamma: float) -> Tensor:
    return -focus(log_probability, gamma) * log_probability


def focus(log_probability: Tensor, gamma: float) -> Tensor:
    # The floor keeps the gradient finite at certainty when gamma is below 1.
    return (-log_probability.expm1()).clamp_min(1e-12) ** gamma


def by_label(positive: Tensor, negative: Tensor, labels: Labels) -> Tensor:
    return labels.values * positive + (1 - labels.values) * negative


def known_log_softmax(logits: Tensor, labels: Labels) -> Tensor:
    return logits.float().masked_fill(~labels.known, MASKED_LOGIT).log_softmax(1)


def mean_over_images(class_losses: Tensor, labels: Labels) -> Tensor:
    """The mean loss of the true class, over the images whose class is known."""
    return (class_losses * labels.values).sum() / labels.values.sum().clamp_min(1)


def mean_over_cells(cell_losses: Tensor, labels: Labels) -> Tensor:
    known = labels.known
    return cell_losses.masked_fill(~known, 0).sum() / known.sum().clamp_min(1)
