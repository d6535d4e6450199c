"""Embed each image once for a frozen backbone, whichever task, seed or method asks for it."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rcl.data.images.mapped import Images, pixel_digests
from rcl.features.cache import FEATURES_FOLDER, PATCHES, FeatureCache
from rcl.features.engine import Engine, engine_version
from rcl.models.backbones.layers import unit_joined
from rcl.models.network import Network

# Every batch is filled up to one size, as the size decides how sums are rounded.
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 16, 128
IMAGES_AT_A_TIME, DESCRIBED_AT_A_TIME = 2048, 256
GRAPH, GRAPH_WITH_PATCHES = b"graph", b"graph with patches"  # keys in the cache
WAIT_SECONDS = 0.5  # for another job, between two looks at the signals
INT8_NEEDS_FROZEN = (
    "int8 is for a backbone that stays as it is, and this one is trained or adapted. "
    "Use another precision."
)


class FrozenFeatures:
    """With no `cache_root` nothing is stored, and the features are the same."""

    def __init__(
        self,
        net: Network,
        image_shape: Sequence[int],
        cache_root: Path | None,
        tell: Callable[[str], None],
    ) -> None:
        self.net, self.image_shape = net, tuple(image_shape)
        self.cache_root, self.tell = cache_root, tell
        self.stores = True  # or it only reads the cache
        self.fills_batches = True  # or a few images that are not stored take less time
        self.known_graph = b""  # of a network in 8 bits, which spares its export
        self._engine: Engine | None = None
        self.embedded_images = 0
        self._weights_stamp: list[Any] | None = None

    def __deepcopy__(self, _: Any) -> None:
        """A copy of the network, such as a teacher, may go its own way."""

    def serves(self, images: Images) -> bool:
        """Only stored images, and only while nothing is attached to the backbone."""
        is_stored = not isinstance(images, Tensor) or images.dtype == torch.uint8
        is_stored = is_stored and len(images) > 0 and tuple(images.shape[1:]) == self.image_shape
        return is_stored and not is_hooked(self.net.backbone) and not self.net.additions

    def summaries(self, images: Images) -> Iterator[list[Tensor]]:
        """What `Network.summaries` gives, for a few thousand images at a time."""
        return (self._summaries_in(rows) for (rows,) in self._rows(images, [b""]))

    def described(self, images: Images) -> Iterator[tuple[list[Tensor], Tensor]]:
        """What `Network.described` gives, for some images at a time."""
        for summaries, patches in self._rows(images, [b"", PATCHES], DESCRIBED_AT_A_TIME):
            grids = torch.from_numpy(np.stack([np.frombuffer(row, np.int8) for row in patches]))
            grids = grids.view(len(grids), *self.net.grid_shape).to(self.net.mean.device)
            yield self._summaries_in(summaries), grids

    def _summaries_in(self, rows: list[bytes]) -> list[Tensor]:
        values = np.stack([np.frombuffer(row, "<f4") for row in rows])
        return list(torch.from_numpy(values).to(self.net.mean.device).split(self.widths, dim=1))

    def _rows(
        self, images: Images, suffixes: list[bytes], count: int = IMAGES_AT_A_TIME
    ) -> Iterator[list[list[bytes]]]:
        """For each suffix of a digest, the rows of so many images."""
        self._follow_weights()
        digests = pixel_digests(images)
        for start in range(0, len(digests), count):
            wanted = digests[start : start + count]
            keys = [digest + suffix for suffix in suffixes for digest in wanted]
            rows = self.cache.read(keys) if self.cache else {}
            missing = {
                digest: start + place
                for place, digest in enumerate(wanted)
                if any(digest + suffix not in rows for suffix in suffixes)
            }
            for batch in self._batches(list(missing)):
                made = self._embed(images, {digest: missing[digest] for digest in batch})
                rows |= {d + suffix: made[d + suffix] for d in batch for suffix in suffixes}
            yield [[rows[digest + suffix] for digest in wanted] for suffix in suffixes]

    def fill(self, sets: Sequence[Images]) -> Iterator[tuple[int, int]]:
        """Embed what the cache lacks, and yield the count so far and in all.

        Parallel jobs share the work: each passes over what another has claimed, and comes back.
        """
        self._follow_weights()
        if not self.cache:
            return
        places = {
            digest: (number, row)
            for number, images in enumerate(sets)
            for row, digest in enumerate(pixel_digests(images))
        }
        missing = sorted(places.keys() - self._held(list(places)))
        done, total, wait = 0, len(missing), 0.0
        while missing:
            passed_over: list[bytes] = []
            for batch in self._batches(missing):
                if not self.cache.is_writable:
                    return
                yield done, total
                with self.cache.claimed(batch, wait) as is_free:
                    if not is_free:
                        passed_over += batch
                        continue
                    if new := sorted(set(batch) - self._held(batch)):
                        rows = map(places.__getitem__, new)
                        self._store(new, torch.cat([sets[n][i : i + 1].cpu() for n, i in rows]))
                done += len(batch)
            missing, wait = passed_over, WAIT_SECONDS
        if total:
            yield total, total

    def _held(self, digests: list[bytes]) -> set[bytes]:
        """With all that the network's scores need of them."""
        suffix = PATCHES if self.net.scores_patches else b""
        held = self.cache.held([digest + suffix for digest in digests]) if self.cache else ()
        return {digest for digest in digests if digest + suffix in held}

    def _batches(self, digests: list[bytes]) -> Iterator[list[bytes]]:
        return (digests[i : i + self.batch_size] for i in range(0, len(digests), self.batch_size))

    def _embed(self, images: Images, places: dict[bytes, int]) -> dict[bytes, bytes]:
        return self._store(list(places), images[torch.tensor(list(places.values()))])

    def _store(self, digests: list[bytes], pixels: Tensor) -> dict[bytes, bytes]:
        patches, *summaries = self._by_engine(pixels) if self.net.int8 else self._by_torch(pixels)
        values = np.concatenate(summaries, axis=1).astype("<f4")
        rows = {digest: row.tobytes() for digest, row in zip(digests, values, strict=False)}
        if patches.size:
            rows |= {d + PATCHES: row.tobytes() for d, row in zip(digests, patches, strict=False)}
        self.embedded_images += len(digests)
        if self.cache and self.stores:
            self.cache.write(rows)
        return rows

    def _by_torch(self, pixels: Tensor) -> list[NDArray[Any]]:
        size = self.batch_size if self.fills_batches else len(pixels)
        batch = self.net.mean.new_zeros(size, *self.image_shape, dtype=torch.uint8)
        batch[: len(pixels)].copy_(pixels)
        with same_kernels():
            summaries, patches = self.net.described(batch)
        return [part.cpu().numpy() for part in (patches, *summaries)]

    def _by_engine(self, pixels: Tensor) -> list[NDArray[Any]]:
        self._engine = self._engine or Engine(self.graph())
        return self._engine.run(pixels.numpy(), torch.get_num_threads())

    def graph(self) -> bytes:
        """The backbone for an `Engine`. The cache keeps a small one, as an export takes seconds."""
        self._follow_weights()
        key = GRAPH_WITH_PATCHES if self.net.head_spec.patches else GRAPH
        cache = self.cache if self.net.int8 else None
        if cache and not self.known_graph:
            self.known_graph = cache.read([key]).get(key, b"")
        if not self.known_graph:
            from rcl.features import graphs  # here, as onnx takes a while to import

            self.known_graph = graphs.backbone_graph(self.net, self.image_shape)
            if cache:
                cache.write({key: self.known_graph})
        return self.known_graph

    def _follow_weights(self) -> None:
        """A method may change its backbone between two calls, which then has another cache."""
        net = self.net
        tensors = chain(net.backbone.parameters(), net.backbone.buffers())
        stamp = [net.precision, net.pass_size, *((id(each), each._version) for each in tensors)]
        if stamp == self._weights_stamp:
            return
        if self._weights_stamp:
            self.known_graph, self._engine = b"", None
        self._weights_stamp, device = stamp, net.mean.device.type
        self.batch_size = min(CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE, net.pass_size)
        probe = self._probe()
        self.widths = [part.shape[1] for part in probe]
        spec, precision = net.backbone_spec, net.precision
        form = (self.image_shape, spec.input_size, precision, device, self.batch_size)
        key = hashlib.sha256(repr(form).encode())
        if net.int8:
            key.update(engine_version().encode())
        for tensor in (*net.backbone.state_dict().values(), net.mean, net.std, *probe):
            key.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        model = re.sub(r"[^\w.]+", "_", spec.model or spec.architecture, flags=re.ASCII)[-60:]
        side = spec.input_size or self.image_shape[0]
        name = f"{model.lstrip('.')}-{side}px-{precision}-{key.hexdigest()[:16]}"
        root = self.cache_root
        self.cache = FeatureCache(root / FEATURES_FOLDER / name, self.tell) if root else None

    def _probe(self) -> list[Tensor]:
        """The answer for one fixed image, which changes with the code and not only the weights."""
        noise = np.random.RandomState(0).randint(256, size=(1, *self.image_shape), dtype=np.uint8)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # so that a sweep's jobs and a single run share their cache
        try:
            with same_kernels():
                return self.net.summaries(torch.from_numpy(noise).to(self.net.mean.device))
        finally:
            torch.set_num_threads(threads)


def is_hooked(backbone: nn.Module) -> bool:
    """The transformers library leaves hooks of its own in a model, which only record."""
    return any(
        not getattr(hook, "__module__", "").startswith("transformers.")
        for part in backbone.modules()
        for hook in (*part._forward_hooks.values(), *part._forward_pre_hooks.values())
    )


@contextmanager
def same_kernels() -> Iterator[None]:
    """cuDNN would otherwise choose them by timing, and round differently from run to run."""
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = benchmark


def networks_in(net: Network) -> list[Network]:
    """Itself, and any that an addition holds."""
    return [module for module in net.modules() if isinstance(module, Network)]


def caches_in(net: Network) -> list[FrozenFeatures]:
    caches = (each.frozen_features for each in networks_in(net))
    return [cache for cache in caches if isinstance(cache, FrozenFeatures)]


def share_cache(net: Network, rebuilt: Network) -> None:
    """The rebuilt network finds those features only if its backbone is the same."""
    for own, theirs in zip(networks_in(net), networks_in(rebuilt), strict=False):
        if isinstance(cache := own.frozen_features, FrozenFeatures):
            shape, root = cache.image_shape, cache.cache_root
            theirs.frozen_features = shared = FrozenFeatures(theirs, shape, root, lambda _: None)
            shared.known_graph = cache.known_graph


class Analysis(NamedTuple):
    logits: Tensor
    features: Tensor  # by which images are compared
    grids: Tensor  # of patches, which may have no cell


def analysis_of(net: Network, images: Images, *, patches: bool = False) -> Analysis:
    """One pass gives it all, unless the network has additions."""
    parts = [*net.descriptions(images, patches=patches or net.scores_patches)]
    logits = net.score(images) if net.additions else net.score_described(parts, images)
    features = torch.cat([unit_joined(summaries) for summaries, _ in parts])
    return Analysis(logits, features, torch.cat([grids for _, grids in parts]))
