"""Fit the affine map that turns logits into calibrated probabilities."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.discriminant.temperature import scale_and_shifts

ECE_BINS = 15


def temperature_and_biases(logits: Tensor, classes: Tensor) -> tuple[float, Tensor]:
    """Bias-corrected temperature scaling (Alexandari et al., 2020)."""
    doubt = 1 / (len(classes) + 2)  # or images that are all right would ask for certainty
    targets = F.one_hot(classes, logits.shape[1]) * (1 - doubt) + doubt / logits.shape[1]
    return scale_and_shifts(logits, targets)


def platt_scaling(logits: Tensor, truth: Tensor) -> tuple[float, float]:
    """For one class, with the smoothed targets of Platt (1999)."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    targets = torch.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    both = torch.stack([torch.zeros_like(logits), logits], dim=1)
    scale, shifts = scale_and_shifts(both, torch.stack([1 - targets, targets], dim=1))
    return scale, float(shifts[1] - shifts[0])


def calibration_error(confidences: Tensor, is_right: Tensor) -> float:
    """The expected calibration error, over equal bins."""
    bins = (confidences * ECE_BINS).long().clamp_max(ECE_BINS - 1)
    return float(bins.bincount(confidences.double() - is_right.double()).abs().sum() / len(bins))
