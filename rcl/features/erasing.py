"""Take pictures out of all caches under a root, at whatever size and by whichever backbone."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

from rcl.data.images.cache_files import CacheFiles
from rcl.data.images.mapped import DIGEST_BYTES
from rcl.data.own.parquet import erase_unpacked
from rcl.features.cache import FeatureCache, cache_entries


def erase_pictures(root: Path, digests: Collection[str], likenesses: Iterable[bytes]) -> None:
    """`digests` are those of their files, and `likenesses` those of their pixels."""
    entries, of_pixels = cache_entries(root), set(likenesses)
    features = [FeatureCache(e.folder, lambda _: None) for e in entries if e.kind == "features"]
    erase_unpacked(root, digests)
    for entry in entries:
        if entry.kind != "images":
            continue
        files = CacheFiles(entry.folder)
        with files.lock:
            files.read_index()
            names = [
                name for name, (_, _, (digest, *_), _) in files.index.items() if digest in digests
            ]
            rows = files.read_rows([files.index.pop(name)[0] for name in names])
            # Their features go first, as only the pixels lead to them.
            own = [hashlib.sha256(row).digest()[:DIGEST_BYTES] for row in rows]
            for cache in features if own else ():
                cache.erase([*of_pixels, *own])
            files.erase_unlisted()
            if files.row_bytes and files.rows_on_disk > len(files.index):
                files.pixels.unlink()  # there was no room to write it anew
    for cache in features:
        cache.erase([*of_pixels])
