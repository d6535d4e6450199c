"""A model's frozen backbone, which turns images into the features of its ledger."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
from rcl.base.tensor_files import load_tensors, tensor_file
from rcl.base.wording import counted
from rcl.classifier.ledger import Ledger
from rcl.classifier.recipe import Recipe, name_in
from rcl.classifier.versions import Machine
from rcl.data.images.contrast import Extent, common_range
from rcl.data.images.decode import Reading
from rcl.data.images.distortions import Distortions
from rcl.data.images.mapped import pixel_digests
from rcl.data.images.settings import IMAGENET_MEAN, IMAGENET_STD, Decoding
from rcl.data.images.sketches import SKETCH_BYTES, Sketches, sketch
from rcl.data.known_pictures import Form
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
    def __init__(self, net: Network, form: Form, machine: Machine, *, is_new: bool = False) -> None:
        """A new one still takes the contrast of deep images from those that it is given."""
        self.device, self.form, self.machine = choose_device(machine.device), form, machine
        self.net, self.is_new, self._one_pass = net.eval().to(self.device), is_new, Lock()
        net.pass_size = PASS_SIZE if self.device.type == "cpu" else IMAGES_AT_A_TIME
        shape, root = (form.side, form.side, form.channels), find_cache_root(machine.cache_root)
        self.cached = FrozenFeatures(net, shape, root, machine.tell)

    @classmethod
    def new(cls, recipe: Recipe, machine: Machine) -> "Embedder":
        side, weights = recipe["image_size"], recipe["weights"]
        settings = recipe["backbone"] | {"frozen": True, "weights": weights and weights["file"]}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # a random backbone is the same at every site
            try:
                spec = BackboneSpec(**settings).fitted(side)
                mean, std = spec.normalisation() or (IMAGENET_MEAN[3], IMAGENET_STD[3])
                head, classes = HeadSpec(layers="several"), {"class_names": ["unused"]}
                net = Network(
                    spec, head, **classes, multi_label=False, mean=mean, std=std, side=side
                )
            except UserError as error:
                raise UserError(in_own_words(str(error))) from error
        if net.features > MAX_FEATURES:
            raise UserError(f"{name_in(recipe)} gives over {MAX_FEATURES:,} features. Use another.")
        form = Form(side, len(mean), "halfway", Decoding(**recipe["contrast"]))
        return cls(net, form, machine, is_new=True)

    @classmethod
    def stored(cls, ledger: Ledger, number: int, machine: Machine) -> "Embedder":
        record = network_in(ledger, number)
        with torch.random.fork_rng(devices=[]):
            return cls(network_from(record, TrustedCode(None)), Form.of(record), machine)

    def add_to(self, ledger: Ledger, recipe: Recipe) -> int:
        record, side = network_record(self.net, self.form), self.form.side
        coarse = np.random.RandomState(0).randint(256, size=(1, 4, 4, self.form.channels))
        image = coarse.astype(np.uint8).repeat(side, 1).repeat(side, 2)[:, ::4, ::4]
        description = {
            "recipe": recipe,
            "features": self.net.features,
            "preprocessing": record["preprocessing"],
            # Two sites' weights may differ in rounding, so their answers are compared instead.
            "probe": self.features(torch.from_numpy(image.copy()), stores=False)[0].tolist(),
        }
        return ledger.add_embedder(description, tensor_file(record, MODEL_FORMAT))

    def features(self, images: Tensor, *, stores: bool) -> Tensor:
        """The cache fills up each batch, which a few images that are not stored are spared."""
        with self._one_pass, without_tf32(self.device):
            self.cached.stores = stores
            if stores or len(images) >= self.net.pass_size:
                parts = map(self.net.head_spec.read, self.cached.summaries(images))
                return torch.cat([*parts]).cpu()
            return self.net.embed(images.to(self.device)).cpu()

    def features_of(self, sources: Sequence[Source], *, stores: bool) -> Iterator[Tensor]:
        scan = Scan(self.form)
        for images in scan.batches(sources):
            yield self.features(images, stores=stores)
        scan.check()

    def embed(self, sources: Sequence[Source]) -> Embedded:
        """What is embedded before a failure stays in the feature cache."""
        features = np.empty((len(sources), self.net.features), np.float16)
        sketches, likenesses = np.empty((len(sources), SKETCH_BYTES), np.uint8), list[bytes]()
        self.machine.tell(f"Embedding {counted(len(sources), 'image')}.")
        console = get_console()
        is_shown = self.machine.shows_progress and console.is_terminal
        scan = Scan(self.form, seeks_range=self.is_new and not self.form.decoding.contrast)
        for images in scan.batches(track(sources, "", transient=True, disable=not is_shown)):
            rows = slice(len(likenesses), len(likenesses) + len(images))
            features[rows] = self.features(images, stores=True).numpy()
            sketches[rows] = sketch(images)
            likenesses += pixel_digests(images)
        scan.check()
        self.is_new = False
        if scan.extents:
            decoding = replace(self.form.decoding, value_range=common_range(scan.extents))
            self.form = self.form._replace(decoding=decoding)
            return self.embed(sources)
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
        images = enumerate(all_decoded(sources, self.form, IMAGES_AT_A_TIME))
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
