"""An earlier run's images: all keep their split, and those still there are scored again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rcl.base.errors import UserError
from rcl.base.tensor_files import load_arrays
from rcl.data.examples import Examples
from rcl.data.images.cache import ImageCache, file_digest
from rcl.data.images.copies import Picture, class_warnings, pairs_of_copies, split_warnings
from rcl.data.images.mapped import MappedImages
from rcl.data.images.sketches import Sketch, copy_sets, read_sketches, sketch, stacked
from rcl.data.labels import Labels
from rcl.data.stream import Origin, Stream
from rcl.record.folder import RunFolder
from rcl.training.run_files import PREDICTIONS_FORMAT


def with_earlier_images(stream: Stream, folder: RunFolder, cache_root: Path) -> Stream:
    """They get ids behind the stream's own. One that it scores itself only lends its labels."""
    (root, images), own = folder.read_origins(), stream.provenance
    if images and own.origins:
        first = max(own.origins) + 1
        earlier = {first + number: Origin(*rest) for number, *rest in images}
        side, _, channels = stream.train.images.shape[1:]
        cache = ImageCache(
            root, cache_root, side=side, channels=channels, fit=own.fit, decoding=own.decoding
        )
        sketches = {first + n: s for n, s in read_sketches(folder).items() if first + n in earlier}
        sketches = sketches or sketches_from_files(
            {n: origin for n, origin in earlier.items() if is_unchanged(root, origin)}, cache
        )
        warnings = earlier_copy_warnings(stream, earlier, sketches)
        stream = scored_again(stream, earlier, folder, cache)
        sketches = {n: sketch for n, sketch in sketches.items() if n in stream.provenance.origins}
        stream = stream.with_provenance(sketches={**own.sketches, **sketches}).telling(*warnings)
    if not any(map(len, stream.scored.values())):
        raise UserError(
            f"Nothing can be scored: the new data has no {own.split} image, and none that "
            f"{folder.path} scored as such is still in place.\n"
            f"Put those back, give that split yourself, or raise dataset.{own.split}_share."
        )
    return stream


def scored_again(
    stream: Stream, earlier: dict[int, Origin], folder: RunFolder, cache: ImageCache
) -> Stream:
    origins = stream.provenance.origins
    root, first = cache.root, max(origins) + 1
    own_ids = torch.cat([part.ids for part in stream.scored.values()]).tolist()
    split = origins[own_ids[0]].split if own_ids else stream.provenance.split
    stored = load_arrays(folder.predictions, PREDICTIONS_FORMAT)
    ids, labels = (first + stored["ids"]).tolist(), grown_labels(stored, stream)

    added: list[int] = []
    scored, gone = {}, 0
    for domain, part in stream.scored.items():
        rows = np.flatnonzero(stored["domains"] == domain).tolist()
        rows = [row for row in rows if earlier[ids[row]].split == split]
        by_digest = {earlier[ids[row]].digest: row for row in rows}
        digests = [origins[number].digest for number in part.ids.tolist()]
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

    own, rescored = {origin.digest for origin in origins.values()}, set(added)
    carried = {
        number: origin._replace(file=str(root / origin.file))
        for number, origin in earlier.items()
        if number in rescored or origin.digest not in own
    }
    remark = f"Other {split} images of the earlier run: {len(added):,} scored, {gone:,} gone."
    sources = (*stream.provenance.sources, *(Path(carried[number].file) for number in added))
    stream = stream.with_provenance(origins={**origins, **carried}, sources=sources)
    return replace(stream, scored=scored).telling(remark)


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


def sketches_from_files(origins: Mapping[int, Origin], cache: ImageCache) -> dict[int, Sketch]:
    """For a run that kept none."""
    with suppress(UserError):  # these are only compared, so they need not be readable
        if origins:
            pixels, rows = cache.load([origin.file for origin in origins.values()])
            cells = sketch(MappedImages((pixels,), rows))
            return {n: Sketch(row.tobytes()) for n, row in zip(origins, cells, strict=True)}
    return {}


def earlier_copy_warnings(
    stream: Stream, origins: Mapping[int, Origin], sketches: Mapping[int, Sketch]
) -> list[str]:
    """`origins` and `sketches` are the earlier run's."""

    def picture(origin: Origin, label: int, mark: str = "") -> Picture:
        classes = stream.class_names[label : label + 1] if label >= 0 else ()
        return Picture(origin.file + mark, origin.split, classes)

    if not sketches:
        return []
    own = stream.provenance
    old = [picture(origins[n], s.label, " of the earlier run") for n, s in sketches.items()]
    new = [picture(own.origins[n], s.label) for n, s in own.sketches.items()]
    sets = copy_sets(stacked(sketches, own.sketches))
    across = pairs_of_copies(old + new, sets, first_new=len(old))
    labelled = [pair for pair in across if all(side.positive for side in pair)]
    # The earlier test images are scored again, so their own copies still flatter.
    lines = split_warnings(pairs_of_copies(old, sets[: len(old)]) + across)
    return lines + class_warnings(labelled, multi_label=False)
