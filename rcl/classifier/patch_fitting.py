"""The part of a version's classifier that reads the patches."""

from typing import NamedTuple

import torch
from torch import Tensor

from rcl.classifier.contents import Contents, Patches
from rcl.discriminant.left_out import folds_of_units
from rcl.discriminant.moments import Moments
from rcl.discriminant.patches import (
    GRIDS_AT_A_TIME,
    CellSpread,
    PatchFit,
    fit_patches,
    heat_directions,
    peak_detectors,
)

SPREAD_IMAGES = 256  # whose cells stand for all. The digests' order is a random one


class PatchFitting(NamedTuple):
    fit: PatchFit
    logits: Tensor | None = None  # of the training images, held out, where the patches have a share


def patch_fitting(contents: Contents, moments: Moments) -> PatchFitting:
    """`moments` are those of the features."""
    if not (patches := contents.patches):
        columns = slice(*contents.embedder["patch_columns"])
        own = moments.of_columns(columns)
        return PatchFitting(heat_directions(own) if len(own.mean) else PatchFit.of(own))
    spread = CellSpread(patches.grids.shape[3])
    spread.add_grids(patches.grids[:SPREAD_IMAGES])
    moments, labelled = patches.poolings.moments()
    fit = fit_patches(moments, moments.images - labelled, spread)
    return PatchFitting(fit, held_out_peaks(patches, fit, spread) if fit.shares.any() else None)


def held_out_peaks(patches: Patches, fit: PatchFit, spread: CellSpread) -> Tensor:
    """In folds, as a maximum has no closed form. NaN for a class that only the fold shows."""
    sample = patches.poolings
    logits = torch.full([len(sample.units), len(fit.bias)], torch.nan)
    for is_held in folds_of_units(sample, torch.ones(len(logits), dtype=torch.bool)):
        moments, labelled = sample.moments((~is_held).nonzero().flatten())
        other, _ = peak_detectors(moments, moments.images - labelled, spread, [fit.shrinkage])
        present = moments.present
        for rows in is_held.nonzero().flatten().split(GRIDS_AT_A_TIME):
            logits[rows[:, None], present] = other.logits(patches.grids[rows])[:, present]
    return logits
