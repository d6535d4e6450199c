"""Fit the affine map that turns logits into calibrated probabilities."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

SHIFT_PENALTY = 0.05  # as from a prior with a deviation of 3 logits
LOG_SCALES = (-7.0, 5.0)  # for logits of unit spread
ECE_BINS = 15


def fitted_map(logits: Tensor, targets: Tensor) -> tuple[float, Tensor]:
    """One positive scale, and a shift for each column, of the likeliest softmax."""
    logits = logits.double()
    centre = logits.mean(0)
    centred = logits - centre
    spread = float((centred - centred.mean(1, keepdim=True)).std(correction=0).clamp_min(1e-9))

    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        fitted = torch.tensor(values, requires_grad=True)
        mapped = fitted[0].exp() * centred / spread + fitted[1:]
        total = F.cross_entropy(mapped, targets.double(), reduction="sum")
        total = total + SHIFT_PENALTY * fitted[1:].square().sum()
        return total.item(), torch.autograd.grad(total, fitted)[0].numpy()

    bounds = [LOG_SCALES, *[(None, None)] * logits.shape[1]]
    best = torch.tensor(minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x)
    scale = float(best[0].exp()) / spread
    return scale, (best[1:] - scale * centre).float()


def temperature_and_biases(logits: Tensor, classes: Tensor) -> tuple[float, Tensor]:
    """Bias-corrected temperature scaling (Alexandari et al., 2020)."""
    doubt = 1 / (len(classes) + 2)  # or images that are all right would ask for certainty
    targets = F.one_hot(classes, logits.shape[1]) * (1 - doubt) + doubt / logits.shape[1]
    return fitted_map(logits, targets)


def platt_scaling(logits: Tensor, truth: Tensor) -> tuple[float, float]:
    """For one class, with the smoothed targets of Platt (1999)."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    targets = torch.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    both = torch.stack([torch.zeros_like(logits), logits], dim=1)
    scale, shifts = fitted_map(both, torch.stack([1 - targets, targets], dim=1))
    return scale, float(shifts[1] - shifts[0])


def calibration_error(confidences: Tensor, is_right: Tensor) -> float:
    """The expected calibration error, over equal bins."""
    bins = (confidences * ECE_BINS).long().clamp_max(ECE_BINS - 1)
    return float(bins.bincount(confidences.double() - is_right.double()).abs().sum() / len(bins))
