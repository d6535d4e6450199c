"""An earlier run's images: all keep their split, and those still there are scored again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rcl.base.tensor_files import load_arrays
from rcl.data.examples import Examples
from rcl.data.image_cache import ImageCache, file_digest
from rcl.data.labels import Labels
from rcl.data.mapped import MappedImages
from rcl.data.stream import Origin, Stream
from rcl.record.folder import RunFolder
from rcl.training.record import PREDICTIONS_FORMAT


def with_earlier_images(stream: Stream, folder: RunFolder, cache_root: Path) -> Stream:
    """They get ids behind the stream's own. One that it scores itself only lends its labels."""
    root, images = folder.read_origins()
    if not images or not stream.origins:
        return stream
    first = max(stream.origins) + 1
    earlier = {first + number: Origin(*rest) for number, *rest in images}
    split = stream.origins[int(torch.cat([part.ids for part in stream.scored.values()])[0])].split
    stored = load_arrays(folder.predictions, PREDICTIONS_FORMAT)
    ids, labels = (first + stored["ids"]).tolist(), grown_labels(stored, stream)
    side, _, channels = stream.train.images.shape[1:]
    cache = ImageCache(root, cache_root, side=side, channels=channels, fit=stream.fit)

    added: list[int] = []
    scored, gone = {}, 0
    for domain, part in stream.scored.items():
        rows = np.flatnonzero(stored["domains"] == domain).tolist()
        rows = [row for row in rows if earlier[ids[row]].split == split]
        by_digest = {earlier[ids[row]].digest: row for row in rows}
        digests = [stream.origins[number].digest for number in part.ids.tolist()]
        if rows and digests:
            same = torch.tensor([by_digest.get(digest, -1) for digest in digests])
            part = replace(part, labels=merged(part.labels, labels[same].only(same[:, None] >= 0)))
        own = set(digests)
        others = [row for row in rows if earlier[ids[row]].digest not in own]
        if present := [row for row in others if is_unchanged(root, earlier[ids[row]])]:
            numbers = [ids[row] for row in present]
            pixels, places = cache.load([earlier[number].file for number in numbers])
            found = MappedImages((pixels,), places), labels[torch.tensor(present)]
            part, added = (
                Examples.cat(part, Examples(*found, torch.tensor(numbers))),
                added + numbers,
            )
        scored[domain], gone = part, gone + len(others) - len(present)

    own, rescored = {origin.digest for origin in stream.origins.values()}, set(added)
    carried = {
        number: origin._replace(file=str(root / origin.file))
        for number, origin in earlier.items()
        if number in rescored or origin.digest not in own
    }
    remark = f"Other {split} images of the earlier run: {len(added):,} scored, {gone:,} gone."
    return replace(
        stream,
        scored=scored,
        origins={**stream.origins, **carried},
        sources=(*stream.sources, *(Path(carried[number].file) for number in added)),
        remarks=(*stream.remarks, remark),
    )


def grown_labels(stored: dict[str, Any], stream: Stream) -> Labels:
    added = ((0, 0), (0, len(stream.class_names) - stored["truth"].shape[1]))
    known = np.pad(stored["known"], added, constant_values=not stream.multi_label)
    truth = Labels.observe(torch.from_numpy(np.pad(stored["truth"], added)))
    return truth.only(torch.from_numpy(known))


def merged(new: Labels, old: Labels) -> Labels:
    return Labels(new.values.where(new.known, old.values), new.states.where(new.known, old.states))


def is_unchanged(root: Path, origin: Origin) -> bool:
    file = root / origin.file
    try:
        return file.is_file() and origin.digest in ("", file_digest(file))
    except OSError:
        return False
