"""Embed each image once for a frozen backbone, whichever task, seed or method asks for it."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcl.data.images.mapped import Images, in_parts, pixel_digests
from rcl.features.cache import FEATURES_FOLDER, FeatureCache
from rcl.models.backbones.layers import unit_joined
from rcl.models.network import Network

# Every batch is filled up to one size, as the size decides how sums are rounded.
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 16, 128
IMAGES_AT_A_TIME = 2048
WAIT_SECONDS = 0.5  # for another job, between two looks at the signals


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
        self.embedded_images = 0
        self._weights_stamp: list[Any] | None = None

    def __deepcopy__(self, _: Any) -> None:
        """A copy of the network, such as a teacher, may go its own way."""

    def serves(self, images: Images) -> bool:
        """Only stored images, and only while nothing is attached to the backbone."""
        is_stored = not isinstance(images, Tensor) or images.dtype == torch.uint8
        is_stored = is_stored and len(images) > 0 and tuple(images.shape[1:]) == self.image_shape
        parts = self.net.backbone.modules()
        is_hooked = any(part._forward_hooks or part._forward_pre_hooks for part in parts)
        return is_stored and not is_hooked and not self.net.additions

    def summaries(self, images: Images) -> Iterator[list[Tensor]]:
        """What `Network.summaries` gives, for a few thousand images at a time."""
        self._follow_weights()
        digests = pixel_digests(images)
        for start in range(0, len(digests), IMAGES_AT_A_TIME):
            wanted = digests[start : start + IMAGES_AT_A_TIME]
            rows = self.cache.read(wanted) if self.cache else {}
            missing = {d: start + place for place, d in enumerate(wanted) if d not in rows}
            for batch in self._batches(list(missing)):
                rows |= self._embed(images, {digest: missing[digest] for digest in batch})
            values = np.stack([np.frombuffer(rows[digest], "<f4") for digest in wanted])
            yield list(torch.from_numpy(values).to(self.net.mean.device).split(self.widths, dim=1))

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
        missing = sorted(places.keys() - self.cache.held(list(places)))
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
                    if new := sorted(set(batch) - self.cache.held(batch)):
                        rows = map(places.__getitem__, new)
                        self._store(new, torch.cat([sets[n][i : i + 1].cpu() for n, i in rows]))
                done += len(batch)
            missing, wait = passed_over, WAIT_SECONDS
        if total:
            yield total, total

    def _batches(self, digests: list[bytes]) -> Iterator[list[bytes]]:
        return (digests[i : i + self.batch_size] for i in range(0, len(digests), self.batch_size))

    def _embed(self, images: Images, places: dict[bytes, int]) -> dict[bytes, bytes]:
        return self._store(list(places), images[torch.tensor(list(places.values()))])

    def _store(self, digests: list[bytes], pixels: Tensor) -> dict[bytes, bytes]:
        batch = self.net.mean.new_zeros(self.batch_size, *self.image_shape, dtype=torch.uint8)
        batch[: len(pixels)].copy_(pixels)
        with same_kernels():
            values = torch.cat(self.net.summaries(batch), dim=1).cpu().numpy().astype("<f4")
        rows = {digest: row.tobytes() for digest, row in zip(digests, values, strict=False)}
        self.embedded_images += len(rows)
        if self.cache and self.stores:
            self.cache.write(rows)
        return rows

    def _follow_weights(self) -> None:
        """A method may change its backbone between two calls, which then has another cache."""
        net = self.net
        tensors = chain(net.backbone.parameters(), net.backbone.buffers())
        stamp = [net.bf16, net.pass_size, *((id(each), each._version) for each in tensors)]
        if stamp == self._weights_stamp:
            return
        self._weights_stamp, device = stamp, net.mean.device.type
        self.batch_size = min(CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE, net.pass_size)
        probe = self._probe()
        self.widths = [part.shape[1] for part in probe]
        spec, precision = net.backbone_spec, "bf16" if net.bf16 else "fp32"
        form = (self.image_shape, spec.input_size, precision, device, self.batch_size)
        key = hashlib.sha256(repr(form).encode())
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
            theirs.frozen_features = FrozenFeatures(theirs, shape, root, lambda _: None)


def summaries_of(net: Network, images: Images) -> list[list[Tensor]]:
    """In parts, and from the feature cache if the network has one."""
    if net.frozen_features and net.frozen_features.serves(images):
        return list(net.frozen_features.summaries(images))
    return [net.summaries(part) for part in in_parts(images, net.pass_size)]


def scored_and_described(net: Network, images: Images) -> tuple[Tensor, Tensor]:
    """The logits and the features. One pass gives both, unless the network has additions."""
    parts = summaries_of(net, images)
    features = torch.cat([*map(unit_joined, parts)])
    if net.additions:
        return net.score(images), features
    return net.score_features(map(net.head_spec.read, parts), images), features
