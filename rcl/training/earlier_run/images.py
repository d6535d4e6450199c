"""An earlier run's images: all keep their split, and those still there are scored again."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rcl.base.errors import UserError
from rcl.base.tensor_files import load_arrays
from rcl.data.examples import Examples
from rcl.data.images.cache import ImageCache
from rcl.data.images.mapped import MappedImages
from rcl.data.images.sketch_file import stacked
from rcl.data.images.sketches import pixels_in
from rcl.data.known_pictures import Copies, KnownPictures
from rcl.data.labels import Labels
from rcl.data.split_names import UNUSED
from rcl.data.stream import Stream
from rcl.record.folder import RunFolder
from rcl.record.migrations import PREDICTIONS_FORMAT
from rcl.training.earlier_run.repeats import with_repeats


def with_earlier_images(
    stream: Stream, folder: RunFolder, known: KnownPictures, cache_root: Path
) -> Stream:
    """They get ids behind the stream's own. One that it scores itself only lends its labels."""
    own = stream.provenance
    if known.origins and own.origins:
        copies = copies_between(stream, known)
        stream, sketches = with_repeats(stream, known, copies)
        known = replace(known, sketches=sketches)
        stream = scored_again(stream, folder, known, leaked(known, copies), cache_root)
    if not any(map(len, stream.scored.values())):
        raise UserError(
            f"Nothing can be scored: the new data has no {own.split} image, and none that "
            f"{folder.path} scored as such is still in place.\n"
            f"Put those back, give that split yourself, or raise dataset.{own.split}_share."
        )
    return stream


def copies_between(stream: Stream, known: KnownPictures) -> Copies:
    """The new rows are the stream's training images."""
    own, train = stream.provenance, stream.train
    ids = train.ids.tolist()
    return known.copies(
        stacked(own.sketches[number] for number in ids),
        pixels_in(train.images),
        [own.origins[number].digest for number in ids],
    )


def leaked(known: KnownPictures, copies: Copies) -> set[int]:
    """The earlier held-out images whose pictures have been trained on, or are now."""
    trained = {*copies.new}
    trained |= {shared for n, shared in copies.known.items() if known.origins[n].split == "train"}
    return {
        number
        for number, shared in copies.known.items()
        if shared in trained and known.origins[number].split != "train"
    }


def scored_again(
    stream: Stream,
    folder: RunFolder,
    known: KnownPictures,
    leaks: Collection[int],
    cache_root: Path,
) -> Stream:
    own, earlier = stream.provenance, known.origins
    first, cache = max(own.origins) + 1, ImageCache(known.root, cache_root, **known.form._asdict())
    stored = load_arrays(folder.predictions, PREDICTIONS_FORMAT)
    ids, labels = stored["ids"].tolist(), grown_labels(stored, stream)

    added: list[int] = []
    scored, gone, trained = {}, 0, 0
    for domain, part in stream.scored.items():
        rows = np.flatnonzero(stored["domains"] == domain).tolist()
        rows = [row for row in rows if earlier[ids[row]].split == own.split]
        by_digest = {earlier[ids[row]].digest: row for row in rows}
        digests = [own.origins[number].digest for number in part.ids.tolist()]
        if rows and digests:
            same = torch.tensor([by_digest.get(digest, -1) for digest in digests])
            part = replace(
                part, labels=labels[same].only(same[:, None] >= 0).overruled(part.labels)
            )
        given_again = set(digests)
        others = [row for row in rows if earlier[ids[row]].digest not in given_again]
        unseen = [row for row in others if ids[row] not in leaks]
        if present := [row for row in unseen if known.is_in_place(ids[row])]:
            numbers = [ids[row] for row in present]
            pixels, places = cache.load([earlier[number].file for number in numbers])
            found = MappedImages((pixels,), places), labels[torch.tensor(present)]
            part = Examples.cat(part, Examples(*found, first + torch.tensor(numbers)))
            added += numbers
        scored[domain] = part
        gone, trained = gone + len(unseen) - len(present), trained + len(others) - len(unseen)

    given_again = {origin.digest for origin in own.origins.values()}
    carried = {n for n, origin in earlier.items() if origin.digest not in given_again}
    carried |= {*added, *filter(known.is_learned, earlier)}
    origins = {
        first + n: origin._replace(
            file=str(known.file(n)), split=UNUSED if n in leaks else origin.split
        )
        for n, origin in earlier.items()
        if n in carried
    }
    sketches = {first + n: sketch for n, sketch in known.sketches.items() if n in carried}
    remark = f"Other {own.split} images of the earlier run: {len(added):,} scored, {gone:,} gone"
    if trained:
        remark += f", {trained:,} left out as copies of training images"
    stream = stream.with_provenance(
        origins={**own.origins, **origins},
        sketches={**own.sketches, **sketches},
        sources=(*own.sources, *map(known.file, added)),
    )
    return replace(stream, scored=scored).telling(f"{remark}.")


def grown_labels(stored: dict[str, Any], stream: Stream) -> Labels:
    added = ((0, 0), (0, len(stream.class_names) - stored["truth"].shape[1]))
    known = np.pad(stored["known"], added, constant_values=not stream.multi_label)
    truth = Labels.observe(torch.from_numpy(np.pad(stored["truth"], added)))
    return truth.only(torch.from_numpy(known))
