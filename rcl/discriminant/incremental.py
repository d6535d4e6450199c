"""A discriminant that takes labelled images task by task, and keeps none of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.data.examples import Examples
from rcl.data.images.mapped import Images
from rcl.discriminant.counted import changes_by
from rcl.discriminant.moments import IMAGES_AT_A_TIME, Moments
from rcl.discriminant.names import with_names
from rcl.discriminant.readout import Fit, Readout
from rcl.discriminant.sample import solver_of
from rcl.discriminant.single_label import Discriminant, Rule, folds_for
from rcl.discriminant.solver import SHRINKAGES
from rcl.losses.classification import MASKED_LOGIT

MAX_FEATURES = 16_384


class Part(NamedTuple):
    """Some images, with what `changes_by` says of them."""

    images: Images
    checksums: Tensor
    is_new: Tensor
    added: Tensor
    removed: Tensor
    multi_label: bool

    def add_to(self, moments: Moments, features: Tensor) -> None:
        (added, new), (removed, old) = self.added, self.removed
        moments.add_positives(features[added], new, self.checksums[added])
        moments.remove_positives(features[removed], old, self.checksums[removed])
        if self.multi_label:
            moments.add_images(features[self.is_new])
        else:  # the scatter within classes needs an image for each label
            moments.add_images(features[added])
            moments.add_images(features[removed], -torch.ones(len(removed)))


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
        self.counted = torch.zeros(0, dtype=torch.int64)  # as `changes_by` keeps it

    def add(self, data: Examples, embed: Callable[[Images], Tensor], labelled: Tensor) -> None:
        for part in self.parts(data, labelled):
            part.add_to(self.moments, embed(part.images).cpu())

    def parts(self, data: Examples, labelled: Tensor) -> Iterator[Part]:
        """Each must be added to the moments. An image that comes again counts once.

        `labelled` marks the classes that these images are meant to have labels for.
        """
        changes, is_first = changes_by(data, self.counted), ~self.moments.counts.any(1)
        for start in range(0, len(data), IMAGES_AT_A_TIME):
            rows = slice(start, start + IMAGES_AT_A_TIME)
            part, is_new = data[rows], changes.is_new[rows]
            added, removed = (
                labels[:, (labels[0] >= start) & (labels[0] < rows.stop)]
                - torch.tensor([[start], [0]])
                for labels in (changes.added, changes.removed)
            )
            yield Part(
                part.images, changes.checksums[rows], is_new, added, removed, self.multi_label
            )
            if self.multi_label:
                blank = labelled.cpu() & ~part.labels.known.cpu()
                self.unlabelled += (blank & (is_new[:, None] | is_first)).sum(0)
        self.counted = changes.counted

    def recognise(self, learned: Examples) -> None:
        """These are in the sums with these labels, though maybe as copies with other checksums."""
        self.counted = changes_by(learned, self.counted).counted

    @torch.no_grad()
    def write(
        self,
        head: nn.Linear | Readout,
        thresholds: Tensor,
        shrinkage: float | None = None,
        rule: Rule | None = None,
        names: Tensor | None = None,
    ) -> Fit | None:
        """Fit all classes anew. One without an image or a name's direction is never predicted."""
        head.weight.zero_()
        head.bias.fill_(MASKED_LOGIT)
        solver = solver_of(self.moments, self.unlabelled, multi_label=self.multi_label)
        if not solver:
            return None
        shrinkages, present = SHRINKAGES if shrinkage is None else [shrinkage], self.moments.present
        fit = (
            solver.fit(shrinkages, rule)
            if isinstance(solver, Discriminant)
            else solver.fit(shrinkages)
        )
        if names is not None:
            is_known = names.any(1) | self.moments.counts.any(1)
            fit = with_names(solver, fit, (is_known.cumsum(0) - 1)[present], names[is_known]).fit
            present = is_known.nonzero().flatten()
        present = present.to(thresholds.device)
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
