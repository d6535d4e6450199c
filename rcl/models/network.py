"""A backbone and a head, with the preprocessing and the thresholds that belong to them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.data.images.mapped import Images, in_parts
from rcl.models.addition import Addition, described_additions, description_of
from rcl.models.backbones import Backbone, BackboneSpec
from rcl.models.backbones.base import USUAL_SIDE
from rcl.models.backbones.layers import Description
from rcl.models.calibration import Calibration
from rcl.models.heads import HeadSpec
from rcl.models.heads.fitted import PatchHead
from rcl.models.modes import evaluating
from rcl.models.patches import no_patches, patch_grid

Added = TypeVar("Added", bound=Addition)
Described = tuple[list[Tensor], Tensor]  # some images' summaries, and their grids of patches


class Outputs(NamedTuple):
    logits: Tensor
    features: Tensor  # pooled
    middle: Tensor  # in the backbone's precision; the other two are always fp32


class FeatureSource(Protocol):
    """What can give a frozen backbone's `summaries` without a pass through it."""

    def serves(self, images: Images) -> bool: ...

    def summaries(self, images: Images) -> Iterator[list[Tensor]]: ...

    def described(self, images: Images) -> Iterator[Described]: ...


@cache
def compiled_backbone() -> Callable[[Backbone, Tensor], tuple[Tensor, Tensor]]:
    return torch.compile(lambda backbone, maps: backbone(maps), dynamic=False)


def resized(maps: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(maps, size, mode="bicubic", antialias=True)


class Network(nn.Module):
    """Takes [images, height, width, channels] pixels from 0 to 255, as uint8 or as floats.

    Normalisation happens here and nowhere else, so no path can skip or repeat it.
    """

    mean: Tensor
    std: Tensor
    thresholds: Tensor  # the probability from which a multi-label class counts as present

    def __init__(
        self,
        backbone: BackboneSpec,
        head: HeadSpec,
        *,
        class_names: Sequence[str],
        multi_label: bool,
        mean: Sequence[float],
        std: Sequence[float],
        side: int | None = None,
    ) -> None:
        super().__init__()
        self.backbone_spec, self.head_spec = backbone.resolved(), head
        self.class_names = tuple(class_names)
        self.multi_label = multi_label
        self.backbone = backbone.build(len(mean), side)
        self.side, self.features = side, self.backbone.features  # those that the head reads
        self.grid_shape, self.patch_columns = (0, 0, 0), slice(0)  # those of the mean patch
        if head.layers:
            size = backbone.input_size or side or USUAL_SIDE
            with evaluating(self.backbone), torch.no_grad():
                blank = torch.zeros(1, len(mean), size, size)
                self.features = head.read(self._summaries(blank)).shape[1]
                if head.patches:
                    self._find_patches(self.backbone.describe(blank))
        self.head = self.head_spec.build(
            self.features, len(class_names), self.backbone.features, self.grid_shape[2]
        )
        self.additions: Any = nn.ModuleList()
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)
        self.register_buffer("thresholds", torch.full([len(class_names)], 0.5))
        self.bf16 = False
        self.int8 = False  # which only `frozen_features` can compute
        self.pass_size = 128  # images at a time, where a whole set is passed through
        self.compiled_sizes: frozenset[int] = frozenset()  # of the batches that train compiled
        self._resizing: Tensor | None = None
        self.calibration: Calibration | None = None  # of `score`, in a calibrated model file
        self.frozen_features: FeatureSource | None = None  # a run's cache, which `embed` asks

    def _find_patches(self, description: Description) -> None:
        _, rows, columns, width = patch_grid(description).shape
        widths = [summary.shape[1] for summary in description.summaries]
        if rows * columns < 2 or width != widths[description.patch_summary]:
            self.head_spec = replace(self.head_spec, patches=False)
            return
        start = sum(widths[: description.patch_summary])
        self.grid_shape, self.patch_columns = (rows, columns, width), slice(start, start + width)

    @property
    def patch_head(self) -> PatchHead:
        assert isinstance(self.head, PatchHead)
        return self.head

    @property
    def scores_patches(self) -> bool:
        """A single-label network has its patches for heat maps alone."""
        return self.head_spec.patches and self.multi_label and not self.additions

    def forward(self, images: Tensor) -> Outputs:
        if self.scores_patches:
            summaries, grids = self.described(images)
            features = self.head_spec.read(summaries)
            return Outputs(self.head(features) + self.patch_head.peaks(grids), features, features)
        # Each further size or mode would be compiled anew, which a rare one never pays back.
        compiles = self.training and torch.is_grad_enabled() and len(images) in self.compiled_sizes
        run = compiled_backbone() if compiles else Backbone.__call__
        with self.autocast():
            maps = self.normalised(images)
            if self.head_spec.layers:
                features = middle = self.head_spec.read(self._summaries(maps))
            else:
                features, middle = run(self.backbone, maps)
            for addition in self.additions:
                features = addition.change_features(features, maps)
        features = features.float()
        return Outputs(self.changed_logits(self.head(features)), features, middle)

    def changed_logits(self, logits: Tensor) -> Tensor:
        for addition in self.additions:
            logits = addition.change_logits(logits)
        return logits

    def add(self, kind: type[Added], /, **settings: Any) -> Added:
        """Build `kind(self, **settings)`, and keep it in `additions` as part of the network."""
        description = description_of(kind, settings)
        addition = kind(self, **settings)
        addition.register_buffer("description", description)
        self.additions.append(addition.to(self.mean.device).train(self.training))
        return addition

    def match_additions(self, weights: Mapping[str, Any], prefix: str = "") -> None:
        """Add what the weights have beyond this network. They never cause an import."""
        is_frozen = not any(weight.requires_grad for weight in self.parameters())
        for kind, settings in described_additions(weights, prefix, len(self.additions)):
            if kind not in Addition.kinds:
                raise UserError(
                    f"The weights need the addition {kind}, which is not loaded. Import it, or "
                    "give its folder as --config-dir."
                )
            self.add(Addition.kinds[kind], **settings)
            if is_frozen and not self.training:  # as a teacher is
                self.requires_grad_(False)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any, **more: Any) -> None:
        self.match_additions(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *rest, **more)

    def set_weights(self, weights: Mapping[str, Tensor], *, skip_unknown: bool = False) -> None:
        """Some or all of `state_dict`."""
        own = self.state_dict()
        for name, tensor in weights.items():
            if name in own and own[name].shape == tensor.shape:
                own[name].copy_(tensor.detach())
            elif not skip_unknown:
                raise UserError(f"The network has no weight {name} of shape {list(tensor.shape)}.")

    def widen_head(self, features: int) -> None:
        """Let the head read this many further features, which start with weights of 0."""
        narrow, self.features = self.head, self.features + features
        wide = self.head_spec.build(self.features, len(self.class_names))
        self.head = wide.to(self.mean.device).train(narrow.training)
        for name, tensor in self.head.state_dict().items():
            old = narrow.state_dict()[name]
            tensor.zero_()[tuple(map(slice, old.shape))] = old

    def middle(self, images: Tensor) -> Tensor:
        """The middle feature map, without the stages behind it."""
        with self.autocast():
            return self.backbone.middle(self.normalised(images))

    def summaries(self, images: Tensor) -> list[Tensor]:
        """A vector for each of a few of the backbone's layers. The last is the pooled feature."""
        with self.evaluating(), torch.no_grad(), self.autocast():
            return [part.float() for part in self._summaries(self.normalised(images))]

    def described(self, images: Tensor) -> Described:
        """The summaries and, from the same pass, the grid of patches. That may have no cell."""
        if not self.head_spec.patches:
            return self.summaries(images), no_patches(images)
        with self.evaluating(), torch.no_grad(), self.autocast():
            description = self.backbone.describe(self.normalised(images))
            return [part.float() for part in description.summaries], patch_grid(description)

    def _summaries(self, maps: Tensor) -> list[Tensor]:
        if self.head_spec.layers == "blocks":
            return self.backbone.block_summaries(maps)
        return self.backbone.summaries(maps)

    def embed(self, images: Images) -> Tensor:
        """What the head reads of any number of images: in eval mode, in batches, no gradient."""
        return torch.cat(list(self._embedded(images)))

    def _embedded(self, images: Images) -> Iterator[Tensor]:
        if self.frozen_features and self.frozen_features.serves(images):
            yield from map(self.head_spec.read, self.frozen_features.summaries(images))
            return
        with self.evaluating(), torch.no_grad():
            features = torch.cat([self(part).features for part in in_parts(images, self.pass_size)])
        yield features

    def score(self, images: Images) -> Tensor:
        """The head's predictions for any number of images, computed as in `embed`."""
        if self.scores_patches:
            return self.score_described(self.descriptions(images, patches=True), images)
        return self._finished(map(self.head_scores, self._embedded(images)), images)

    def descriptions(self, images: Images, *, patches: bool) -> Iterator[Described]:
        """In parts, and from the feature cache if there is one."""
        patches = patches and self.head_spec.patches
        if self.frozen_features and self.frozen_features.serves(images):
            if patches:
                return self.frozen_features.described(images)
            parts = self.frozen_features.summaries(images)
        elif patches:
            return map(self.described, in_parts(images, self.pass_size))
        else:
            parts = map(self.summaries, in_parts(images, self.pass_size))
        return ((summaries, no_patches(summaries[0])) for summaries in parts)

    def score_described(self, parts: Iterable[Described], images: Images) -> Tensor:
        """For a network without additions."""

        def logits(summaries: list[Tensor], grids: Tensor) -> Tensor:
            scores = self.head_scores(self.head_spec.read(summaries))
            return scores + self.patch_head.peaks(grids) if self.scores_patches else scores

        return self._finished(starmap(logits, parts), images)

    def _finished(self, logits: Iterator[Tensor], images: Images) -> Tensor:
        """The logits come in parts, which are computed only as they are asked for."""
        with evaluating(self.head), evaluating(self.additions), torch.no_grad():
            scores = torch.cat([*logits])
            for addition in self.additions:
                scores = addition.change_scores(scores, images, self)
        return self.calibration(scores) if self.calibration else scores

    def head_scores(self, features: Tensor) -> Tensor:
        """Before the additions' `change_scores`. A head may predict otherwise than it trains."""
        return self.changed_logits(getattr(self.head, "predict", self.head)(features))

    @contextmanager
    def uncached(self) -> Iterator[None]:
        """For images that will not come again, such as augmented ones."""
        cache, self.frozen_features = self.frozen_features, None
        try:
            yield
        finally:
            self.frozen_features = cache

    def decide(self, images: Images) -> Tensor:
        """1 where a class passes its threshold, else 0."""
        return (self.score(images).sigmoid() >= self.thresholds).float()

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in self.state_dict().items():
            digest.update(name.encode() + tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def normalised(self, images: Tensor) -> Tensor:
        # Permuting the stored layout gives channels-last without a copy.
        maps = ((images / 255 - self.mean) / self.std).permute(0, 3, 1, 2)
        size = self.backbone_spec.input_size
        if size is None or maps.shape[2:] == (size, size):
            return maps
        if self._resizing is not None:
            return self._resizing @ maps @ self._resizing.T
        return resized(maps, (size, size))

    @contextmanager
    def resizing_by_matrix(self, side: int) -> Iterator[None]:
        """The same interpolation as a matrix product, since runtimes differ in their bicubic."""
        if size := self.backbone_spec.input_size:
            self._resizing = resized(torch.eye(side)[None, None], (size, side))[0, 0]
        try:
            yield
        finally:
            self._resizing = None

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else "bf16" if self.bf16 else "fp32"

    def autocast(self) -> torch.autocast:
        # Only the backbone is cast: heads, losses and a strategy's own algebra stay in fp32.
        return torch.autocast(self.mean.device.type, torch.bfloat16, self.bf16, cache_enabled=False)

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        sizes, self.compiled_sizes = self.compiled_sizes, frozenset()
        try:
            yield
        finally:
            self.compiled_sizes = sizes

    def evaluating(self) -> AbstractContextManager[None]:
        """Eval mode for a while, after which each module has its own mode back."""
        return evaluating(self)
