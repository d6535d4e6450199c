"""Temperature scaling: the factor, and the shifts, under which a softmax is likeliest."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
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
