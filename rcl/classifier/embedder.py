"""A model's frozen backbone, which turns images into the features of its ledger."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rich import get_console
from rich.progress import track
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.settings import HardwareSettings
from rcl.base.tensor_files import load_tensors, tensor_file
from rcl.base.wording import counted
from rcl.classifier.ledger import Ledger
from rcl.classifier.recipe import Recipe, name_in
from rcl.classifier.versions import Machine
from rcl.data.images.contrast import Extent, common_range
from rcl.data.images.decode import Reading
from rcl.data.images.distortions import Distortions
from rcl.data.images.form import Form
from rcl.data.images.mapped import pixel_digests
from rcl.data.images.settings import IMAGENET_MEAN, IMAGENET_STD, Decoding
from rcl.data.images.sketches import SKETCH_BYTES, Sketches, sketch
from rcl.data.location import find_cache_root
from rcl.data.sources import Source, all_decoded, unreadable
from rcl.discriminant.incremental import MAX_FEATURES
from rcl.features.frozen import FrozenFeatures
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.models.saved import network_from, network_record
from rcl.models.trusted import TrustedCode
from rcl.record.migrations import MODEL_FORMAT, migrate_model
from rcl.training.device.hardware import choose_device, without_tf32

IMAGES_AT_A_TIME = 128
PASS_SIZE = 32


class Embedded(NamedTuple):
    features: NDArray[np.float16]
    likenesses: list[bytes]
    sketches: Sketches
    remarks: list[str]


class Embedder:
    def __init__(self, net: Network, form: Form, machine: Machine) -> None:
        HardwareSettings(device=machine.device, precision=net.precision)
        self.device = choose_device("cpu" if net.int8 else machine.device)
        self.net, self.form, self.machine = net.eval().to(self.device), form, machine
        self._one_pass = Lock()
        net.pass_size = PASS_SIZE if self.device.type == "cpu" else IMAGES_AT_A_TIME
        shape, root = (form.side, form.side, form.channels), find_cache_root(machine.cache_root)
        net.frozen_features = self.cached = FrozenFeatures(net, shape, root, machine.tell)

    @classmethod
    def new(cls, recipe: Recipe, machine: Machine) -> "Embedder":
        side, weights = recipe["image_size"], recipe["weights"]
        settings = recipe["backbone"] | {"frozen": True, "weights": weights and weights["file"]}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # a random backbone is the same at every site
            try:
                spec = BackboneSpec(**settings).fitted(side)
                mean, std = spec.normalisation() or (IMAGENET_MEAN[3], IMAGENET_STD[3])
                head, classes = (
                    HeadSpec(layers="several", patches=True),
                    {"class_names": ["unused"]},
                )
                net = Network(
                    spec, head, **classes, multi_label=False, mean=mean, std=std, side=side
                )
            except UserError as error:
                raise UserError(in_own_words(str(error))) from error
        if net.features > MAX_FEATURES:
            raise UserError(f"{name_in(recipe)} gives over {MAX_FEATURES:,} features. Use another.")
        form = Form(side, len(mean), "halfway", Decoding(**recipe["contrast"]))
        net.int8 = recipe["precision"] == "int8"
        return cls(net, form, machine)

    @classmethod
    def stored(cls, ledger: Ledger, number: int, machine: Machine) -> "Embedder":
        record = network_in(ledger, number)
        with torch.random.fork_rng(devices=[]):
            net = network_from(record, TrustedCode(None))
        net.int8 = record["scored_with"]["int8"]
        embedder = cls(net, Form.of(record), machine)
        embedder.cached.known_graph = ledger.blob(f"graph {number}") if net.int8 else b""
        return embedder

    def add_to(self, ledger: Ledger, recipe: Recipe) -> int:
        record, side = network_record(self.net, self.form), self.form.side
        coarse = np.random.RandomState(0).randint(256, size=(1, 4, 4, self.form.channels))
        image = coarse.astype(np.uint8).repeat(side, 1).repeat(side, 2)[:, ::4, ::4]
        with self.net.uncached(), without_tf32(self.device):
            probe = self.net.embed(torch.from_numpy(image.copy()).to(self.device))
        columns = self.net.patch_columns
        description = {
            "recipe": recipe,
            "features": self.net.features,
            "grid": self.net.grid_shape,
            "patch_columns": [columns.start or 0, columns.stop],
            "reads_names": self.net.backbone_spec.has_text_encoder,
            "preprocessing": record["preprocessing"],
            # Two sites' weights may differ in rounding, so their answers are compared instead.
            "probe": probe[0].tolist(),
        }
        return ledger.add_embedder(description, tensor_file(record, MODEL_FORMAT))

    def described(self, images: Tensor, *, stores: bool, patches: bool) -> tuple[Tensor, Tensor]:
        """The features and the grids. The cache fills up each batch, unless it stores nothing."""
        with self._one_pass, without_tf32(self.device):
            self.cached.stores = self.cached.fills_batches = stores
            parts = [*self.net.descriptions(images, patches=patches)]
        features = torch.cat([self.net.head_spec.read(summaries) for summaries, _ in parts])
        return features.cpu(), torch.cat([grids for _, grids in parts]).cpu()

    def descriptions(
        self, sources: Sequence[Source], *, stores: bool, patches: bool = False
    ) -> Iterator[tuple[Tensor, Tensor]]:
        scan = Scan(self.form)
        for images in scan.batches(sources):
            yield self.described(images, stores=stores, patches=patches)
        scan.check()

    def embed(
        self,
        sources: Sequence[Source],
        keep_patches: Callable[[int, Tensor], None] | None,
        *,
        is_first: bool,
    ) -> Embedded:
        """What is embedded before a failure stays in the feature cache.

        `keep_patches` gets each batch's first row and its grids. The first images also give the
        contrast of deep images.
        """
        features = np.empty((len(sources), self.net.features), np.float16)
        sketches, likenesses = np.empty((len(sources), SKETCH_BYTES), np.uint8), list[bytes]()
        self.machine.tell(f"Embedding {counted(len(sources), 'image')}.")
        console = get_console()
        is_shown = self.machine.shows_progress and console.is_terminal
        scan = Scan(self.form, seeks_range=is_first and not self.form.decoding.contrast)
        for images in scan.batches(track(sources, "", transient=True, disable=not is_shown)):
            rows = slice(len(likenesses), len(likenesses) + len(images))
            own, grids = self.described(images, stores=True, patches=bool(keep_patches))
            features[rows] = own.numpy()
            if keep_patches and grids.numel():
                keep_patches(rows.start, grids)
            sketches[rows] = sketch(images)
            likenesses += pixel_digests(images)
        scan.check()
        if scan.extents:
            decoding = replace(self.form.decoding, value_range=common_range(scan.extents))
            self.form = self.form._replace(decoding=decoding)
            return self.embed(sources, keep_patches, is_first=False)
        if not all(np.isfinite(part).all() for part in np.array_split(features, 64)):
            raise UserError("The backbone gives features that are not finite. Use another.")
        return Embedded(features, likenesses, sketches, scan.distortions.lines())


class Scan:
    """Decodes every image. Once embedding would be in vain, it gives no further batch."""

    def __init__(self, form: Form, *, seeks_range: bool = False) -> None:
        self.form, self.seeks_range = form, seeks_range
        self.faults, self.extents = list[str](), list[Extent]()
        self.distortions = Distortions(form.fit, form.decoding)

    def batches(self, sources: Iterable[Source]) -> Iterator[Tensor]:
        images = enumerate(
            all_decoded(sources, self.form, IMAGES_AT_A_TIME, torch.get_num_threads())
        )
        while batch := list(islice(images, IMAGES_AT_A_TIME)):
            pixels = []
            for row, (source, image) in batch:
                name = source if isinstance(source, Path) else f"image {row}"
                if isinstance(image, str):
                    self.faults.append(f"{name} ({image})")
                else:
                    pixels.append(image[0])
                    self._note(name, image[1])
            if not self.faults and not self.extents:
                yield torch.from_numpy(np.stack(pixels))

    def _note(self, name: object, reading: Reading) -> None:
        self.distortions.add(name, reading)
        if self.seeks_range and reading.extent:
            self.extents.append(Extent(*reading.extent))

    def check(self) -> None:
        if self.faults:
            raise unreadable(self.faults)


def network_in(ledger: Ledger, embedder: int) -> dict[str, Any]:
    content = ledger.blob(f"network {embedder}")
    return migrate_model(load_tensors(ledger.folder, MODEL_FORMAT, content), ledger.folder)


def in_own_words(message: str) -> str:
    """A backbone's errors name the settings of a run."""
    message = re.sub(r", or train from scratch with \S+|backbone=transformers ", "", message)
    for key, option in (
        ("model", "backbone"),
        ("weights", "weights"),
        ("input_size", "image-size"),
    ):
        message = re.sub(rf"backbone\.{key}=?", f"--{option} ", message)
    return message
