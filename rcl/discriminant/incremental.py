"""A discriminant that takes labelled images task by task, and keeps none of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.data.examples import Examples
from rcl.data.images.mapped import Images, pixel_digests
from rcl.discriminant.moments import IMAGES_AT_A_TIME, Moments
from rcl.discriminant.multi_label import fit_detectors
from rcl.discriminant.readout import Fit, Readout
from rcl.discriminant.single_label import Discriminant, Rule, folds_for
from rcl.discriminant.solver import SHRINKAGES
from rcl.losses.classification import MASKED_LOGIT

MAX_FEATURES = 16_384


class IncrementalDiscriminant:
    def __init__(self, features: int, classes: int, *, multi_label: bool) -> None:
        if features > MAX_FEATURES:
            raise UserError(
                f"A discriminant takes up to {MAX_FEATURES:,} features, and this backbone gives "
                f"{features:,}. Pool its output, or choose another."
            )
        self.multi_label = multi_label
        self.moments = Moments(features, classes, 1 if multi_label else folds_for(classes))
        self.unlabelled = torch.zeros(classes)
        # A multi-label image may come again. These are the checksums of the images so far, and
        # for each positive label that checksum plus the class's number, from 1.
        self.counted = torch.zeros(0, dtype=torch.int64)

    def add(self, data: Examples, embed: Callable[[Images], Tensor], labelled: Tensor) -> None:
        """`labelled` marks the classes that these images are meant to have labels for."""
        counted, is_first = [self.counted], ~self.moments.counts.any(1)
        for start in range(0, len(data), IMAGES_AT_A_TIME):
            part = data[start : start + IMAGES_AT_A_TIME]
            features, checksums = embed(part.images).cpu(), checksums_of(part.images)
            rows, classes = part.labels.positive.cpu().nonzero().T
            keys = checksums[rows] + classes + 1
            is_new_image, is_new_label = (~torch.isin(k, self.counted) for k in (checksums, keys))
            self.moments.add_images(features[is_new_image])
            rows, classes = rows[is_new_label], classes[is_new_label]
            self.moments.add_positives(features[rows], classes, checksums[rows])
            if self.multi_label:
                counted += [checksums, keys]
                blank = labelled.cpu() & ~part.labels.known.cpu()
                self.unlabelled += (blank & (is_new_image[:, None] | is_first)).sum(0)
        self.counted = torch.cat(counted).unique()

    @torch.no_grad()
    def write(
        self,
        head: nn.Linear | Readout,
        thresholds: Tensor,
        shrinkage: float | None = None,
        rule: Rule | None = None,
    ) -> Fit | None:
        """Fit all classes anew. One without an image is never predicted."""
        head.weight.zero_()
        head.bias.fill_(MASKED_LOGIT)
        if not len(self.moments.present):
            return None
        shrinkages = SHRINKAGES if shrinkage is None else [shrinkage]
        if self.multi_label:
            fit = fit_detectors(self.moments, self.unlabelled, shrinkages)
        else:
            fit = Discriminant(self.moments).fit(shrinkages, rule)
        present = self.moments.present.to(thresholds.device)
        head.weight[present] = fit.weight.to(thresholds)
        head.bias[present] = fit.bias.to(thresholds)
        if fit.thresholds is not None:
            thresholds[present] = fit.thresholds.to(thresholds)
        return fit

    def state_dict(self) -> dict[str, Any]:
        moments = self.moments.state_dict()
        return moments and {"unlabelled": self.unlabelled, "counted": self.counted, **moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It may be of fewer classes."""
        if state:
            self.moments.load_state_dict(state)
            self.unlabelled[: len(state["unlabelled"])] = state["unlabelled"].cpu()
            self.counted = state["counted"].cpu()


def checksums_of(images: Images) -> Tensor:
    leading = b"".join(digest[:8] for digest in pixel_digests(images))
    return torch.from_numpy(np.frombuffer(leading, "<i8") >> 1)  # with room to add a class
