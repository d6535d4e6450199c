"""Temperature scaling: the factor, and the shifts, under which a softmax is likeliest."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit
from torch import Tensor

SHIFT_PENALTY = 0.05  # as from a prior with a deviation of 3 logits
SCALES_OF_UNIT_SPREAD = (1e-3, 150.0)


def likeliest_scale(
    scores: Tensor,
    targets: Tensor,
    weights: Tensor,
    bounds: tuple[float, float],
    shifts_for: Callable[[Tensor], Tensor | float] = lambda logits: 0.0,
) -> float:
    """Where the slope of the log loss is 0. `shifts_for` gives the best shifts at each scale."""

    def slope(log_scale: float) -> float:
        logits = math.exp(log_scale) * scores
        excess = (logits + shifts_for(logits)).softmax(1) - targets
        return float((excess * scores).sum(1) @ weights)

    low, high = map(math.log, bounds)
    if slope(low) >= 0:
        return bounds[0]
    return bounds[1] if slope(high) <= 0 else math.exp(brentq(slope, low, high, xtol=1e-5))


def likeliest_shifts(logits: Tensor, targets: Tensor) -> Tensor:
    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        shifts = torch.tensor(values)
        logs = (logits + shifts).log_softmax(1)
        total = SHIFT_PENALTY * shifts.square().sum() - (targets * logs).sum()
        return float(total), ((logs.exp() - targets).sum(0) + 2 * SHIFT_PENALTY * shifts).numpy()

    return torch.tensor(minimize(loss, np.zeros(logits.shape[1]), jac=True, method="L-BFGS-B").x)


def scale_and_shifts(logits: Tensor, targets: Tensor) -> tuple[float, Tensor]:
    """One positive scale, and a shift for each column."""
    logits, targets = logits.double(), targets.double()
    centre = logits.mean(0)
    centred = logits - centre
    centred -= centred.mean(1, keepdim=True)  # which no softmax sees
    spread = float(centred.std(correction=0).clamp_min(1e-9))

    def shifts_for(scaled: Tensor) -> Tensor:
        return likeliest_shifts(scaled, targets)

    weights = logits.new_ones(len(logits))
    scale = likeliest_scale(centred / spread, targets, weights, SCALES_OF_UNIT_SPREAD, shifts_for)
    scale /= spread
    return scale, (shifts_for(scale * centred) - scale * centre).float()


def platt_scaling(logits: Tensor, truth: Tensor) -> tuple[float, float]:
    """One class's positive scale and its shift, with the smoothed targets of Platt (1999)."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    targets = np.where(truth.numpy(), (positives + 1) / (positives + 2), 1 / (negatives + 2))
    values = logits.double().numpy()
    centre, spread = values.mean(), max(values.std(), 1e-9)
    scores = (values - centre) / spread

    def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        mapped = line[0] * scores + line[1]
        excess = expit(mapped) - targets
        total = (np.logaddexp(0, mapped) - targets * mapped).sum()
        return total, np.array([(excess * scores).sum(), excess.sum()])

    start, bounds = [1, logit(targets.mean())], [SCALES_OF_UNIT_SPREAD, (None, None)]
    scale, shift = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(scale / spread), float(shift - scale * centre / spread)
