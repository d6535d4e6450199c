"""An earlier run's images: all keep their split, and those still there are scored again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rcl.data.examples import Examples
from rcl.data.image_cache import ImageCache, file_digest
from rcl.data.labels import Labels
from rcl.data.mapped import MappedImages
from rcl.data.stream import Origin, Stream
from rcl.results.folder import RunFolder
from rcl.tensor_files import load_arrays
from rcl.training.record import PREDICTIONS_FORMAT


def with_earlier_images(stream: Stream, folder: RunFolder, cache_root: Path) -> Stream:
    """Those that the stream does not have itself get ids behind its own."""
    root, images = folder.read_origins()
    digests, first = (
        {o.digest for o in stream.origins.values()},
        max(stream.origins, default=-1) + 1,
    )
    earlier = {first + number: Origin(*rest) for number, *rest in images}
    earlier = {n: origin for n, origin in earlier.items() if origin.digest not in digests - {""}}
    if not earlier or not stream.origins:
        return stream

    ids = torch.cat([part.ids for part in stream.scored.values()])
    split = stream.origins[int(ids[0])].split
    stored = load_arrays(folder.predictions, PREDICTIONS_FORMAT)
    ids = first + stored["ids"]
    held_out = [n for n in ids.tolist() if n in earlier and earlier[n].split == split]
    present = np.isin(ids, [n for n in held_out if is_unchanged(root, earlier[n])])
    files = [earlier[number].file for number in ids[present].tolist()]
    scored = dict(stream.scored)
    if files:
        side, _, channels = stream.train.images.shape[1:]
        cache = ImageCache(root, cache_root, side=side, channels=channels, fit=stream.fit)
        pixels, rows = cache.load(files)
        added = ((0, 0), (0, len(stream.class_names) - stored["truth"].shape[1]))
        truth = np.pad(stored["truth"][present], added)
        known = np.pad(stored["known"][present], added, constant_values=not stream.multi_label)
        labels = Labels.observe(torch.from_numpy(truth)).only(torch.from_numpy(known))
        examples = Examples(MappedImages((pixels,), rows), labels, torch.from_numpy(ids[present]))
        for domain in scored:
            alike = torch.from_numpy(stored["domains"][present] == domain)
            scored[domain] = Examples.cat(scored[domain], examples[alike])
    remark = f"{len(files):,} of {len(held_out):,} earlier {split} images are in place"
    return replace(
        stream,
        scored=scored,
        origins={
            **stream.origins,
            **{n: origin._replace(file=str(root / origin.file)) for n, origin in earlier.items()},
        },
        sources=(*stream.sources, *map(root.joinpath, files)),
        remarks=(*stream.remarks, remark + (", and are scored too." if files else ".")),
    )


def is_unchanged(root: Path, origin: Origin) -> bool:
    file = root / origin.file
    try:
        return file.is_file() and origin.digest in ("", file_digest(file))
    except OSError:
        return False
