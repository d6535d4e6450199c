"""Balanced discriminant analysis: the model of all data at once, without a gradient step."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.wording import some
from rcl.data.examples import Examples
from rcl.discriminant.incremental import IncrementalDiscriminant, Part
from rcl.discriminant.moments import Moments
from rcl.discriminant.patches import CellSpread, fit_patches, heat_directions, poolings_of
from rcl.models.class_texts import NO_TEXT_ENCODER, class_text, directions_of
from rcl.models.heads import HeadSpec
from rcl.strategies.analytic import random_backbone_remark
from rcl.strategies.base import Strategy


@dataclass
class BalancedDiscriminant(Strategy):
    """A linear discriminant on a frozen backbone, fitted anew from running sums after each task."""

    multilayer: bool = True
    shrinkage: float | None = None  # None: chosen from the training data
    patches: bool = True
    names: bool | None = None  # None: if the backbone has a text encoder
    descriptions: dict[str, str] | None = None  # by class, to be read in place of its name

    def head(self) -> HeadSpec:
        if not self.multilayer:
            return HeadSpec("linear", layers="last")
        return HeadSpec("linear", layers="several", patches=self.patches)

    def remark(self) -> str | None:
        return None if self.discriminant.moments.images else random_backbone_remark(self.net)

    def setup(self) -> None:
        net, classes = self.net, len(self.net.class_names)
        self.discriminant = IncrementalDiscriminant(
            net.features, classes, multi_label=net.multi_label
        )
        if net.scores_patches:
            self.poolings = Moments(2 * net.grid_shape[2], classes)
            self.cells = CellSpread(net.grid_shape[2])
        self.check_names()
        if self.names is not False and net.backbone_spec.has_text_encoder:
            self.name_directions = torch.zeros(classes, net.backbone.features)

    def check_names(self) -> None:
        described = self.descriptions or {}
        if (self.names or described) and not self.net.backbone_spec.has_text_encoder:
            raise UserError(
                f"strategy.{'names' if self.names else 'descriptions'} {NO_TEXT_ENCODER}."
            )
        if not isinstance(described, dict) or not all(
            isinstance(x, str) for x in described.values()
        ):
            raise UserError("Give strategy.descriptions a text for each class: '{mel:a melanoma}'.")
        if strange := {*map(str, described)} - {*self.net.class_names}:
            raise UserError(
                f"strategy.descriptions names what is no class: {some(sorted(strange))}."
            )

    def withdraw(self, learned: Examples) -> None:
        self.discriminant.recognise(learned)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        net = self.net
        for part in self.discriminant.parts(data, labelled=self.new):
            if net.scores_patches:
                self.add_with_patches(part)
            else:
                part.add_to(self.discriminant.moments, net.embed(part.images).cpu())
        fit = self.discriminant.write(
            net.head, net.thresholds, self.shrinkage, names=self.read_names()
        )
        self.chosen_shrinkage = fit and fit.shrinkage
        if net.head_spec.patches:
            self.write_patches()

    def add_with_patches(self, part: Part) -> None:
        summaries, grids = zip(*self.net.descriptions(part.images, patches=True), strict=True)
        features, patches = (
            torch.cat([*map(self.net.head_spec.read, summaries)]),
            torch.cat(grids).cpu(),
        )
        part.add_to(self.discriminant.moments, features.cpu())
        part.add_to(self.poolings, poolings_of(patches))
        self.cells.add_grids(patches[part.is_new])

    def write_patches(self) -> None:
        head, moments = self.net.patch_head, self.discriminant.moments
        if self.net.scores_patches:
            fit = fit_patches(self.poolings, self.discriminant.unlabelled, self.cells)
        else:
            fit = heat_directions(moments.of_columns(self.net.patch_columns))
        weight, bias = fit.joined(head.weight.cpu(), head.bias.cpu())
        head.weight.copy_(weight)
        head.bias.copy_(bias)
        head.directions.copy_(fit.directions)
        head.patch_scales.copy_(fit.shares)

    def read_names(self) -> Tensor | None:
        """The directions of the classes so far. A continued run's weights are pretrained too."""
        if not hasattr(self, "name_directions"):
            return None
        spec, directions = self.net.backbone_spec, self.name_directions.cpu()
        if not spec.is_pretrained and not directions.any():
            return None
        described = {str(name): text for name, text in (self.descriptions or {}).items()}
        if new := (self.seen.cpu() & ~directions.any(1)).nonzero().flatten().tolist():
            texts = [class_text(self.net.class_names[index], described) for index in new]
            directions[new] = directions_of(str(spec.model), texts)
        self.name_directions = directions
        return directions
