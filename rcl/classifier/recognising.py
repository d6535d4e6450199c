"""Tell which images a ledger has: by their paths, their bytes, or as copies of its pictures."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from rcl.classifier.ledger import Embedding, Files
from rcl.data.images.cache_files import Stamp, stamp_of
from rcl.data.images.form import Form
from rcl.data.images.mapped import pixel_digests
from rcl.data.images.sketches import (
    COPY_DISTANCE,
    NEIGHBOUR_DISTANCE,
    NEIGHBOURS,
    Sketches,
    copy_sets,
    outlines,
    sketch,
)
from rcl.data.sources import Source, all_decoded, decoded, digest_of

ROUNDING = 0.6  # of a stored outline
GONE_DISTANCE = 2  # within which a picture that has no file and no lookalike has a copy
IMAGES_AT_A_TIME = 256


class Identified(NamedTuple):
    digests: list[str]  # "" where the image cannot be read
    seen: list[tuple[str, str, Stamp]]  # the files of which the ledger does not know that yet


def identify(sources: Sequence[Source], files: Files) -> Identified:
    """A file that is gone is the picture that was last there."""
    digests, stamps = [""] * len(sources), dict[int, tuple[str, Stamp]]()
    for row, source in enumerate(sources):
        if not isinstance(source, Path):
            with suppress(OSError):  # a PIL image loads now, and decoding will tell why it cannot
                digests[row] = digest_of(source)
            continue
        path = os.path.abspath(source)  # noqa: PTH100 (resolving would take a link's name away)
        stamp, (digest, was) = stamp_of(path), files.latest.get(path, ("", ""))
        if (stamp and str(stamp) == was) or not source.exists():
            digests[row] = digest
        elif source.is_file():
            stamps[row] = path, stamp

    def read(rows: NDArray[np.int64]) -> None:
        for row in rows.tolist():
            with suppress(OSError):
                digests[row] = digest_of(Path(stamps[row][0]))

    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, np.array_split(np.array([*stamps], int), threads)))
    seen = [(path, digests[row], stamp) for row, (path, stamp) in stamps.items() if digests[row]]
    return Identified(digests, seen)


class Looks(NamedTuple):
    """Of some images that can be read."""

    sources: Sequence[Source]
    likenesses: list[bytes]
    sketches: Sketches

    @classmethod
    def of(cls, sources: Sequence[Source], form: Form) -> tuple["Looks", list[int]]:
        """With the rows of those that could be."""
        rows, likenesses, sketches = [], [], [sketch(torch.zeros(0))]
        for row, (_, image) in enumerate(
            all_decoded(sources, form, IMAGES_AT_A_TIME, torch.get_num_threads())
        ):
            if not isinstance(image, str):
                pixels = torch.tensor(image[0][None])
                rows.append(row)
                likenesses += pixel_digests(pixels)
                sketches.append(sketch(pixels))
        return cls([sources[row] for row in rows], likenesses, np.concatenate(sketches)), rows


def linked_copies(
    new: Looks, known: Mapping[str, Embedding], files: Files, form: Form
) -> DisjointSet:
    """Sets of the new images' rows and the known pictures' digests.

    A ledger has no pixels, so the known pictures that may be copies are read from their files.
    """
    count, sets = len(new.likenesses), DisjointSet(range(len(new.likenesses)))

    def link(one: Any, other: Any) -> None:
        sets.add(one)
        sets.add(other)
        sets.merge(one, other)

    same = {each.likeness: digest for digest, each in known.items()}
    for row, likeness in enumerate(new.likenesses):
        if likeness in same:
            link(row, same[likeness])
    near = near_pictures(new.sketches, known)
    paths = {digest: files.in_place(digest) for own in near.values() for digest, _ in own}
    in_place = [digest for digest, path in paths.items() if path]
    old, readable = Looks.of([Path(paths[digest] or "") for digest in in_place], form)
    for row, ((digest, distance), *others) in near.items():
        is_alone = all(known[other].copies == known[digest].copies for other, _ in others)
        if not paths[digest] and is_alone and distance <= GONE_DISTANCE:
            link(row, digest)

    def pixels_of(row: int) -> NDArray[np.uint8] | None:
        image = decoded(new.sources[row] if row < count else old.sources[row - count], form)
        return None if isinstance(image, str) else image[0]

    names = [*range(count), *(in_place[row] for row in readable)]
    for row, first in enumerate(copy_sets(np.concatenate([new.sketches, old.sketches]), pixels_of)):
        if first < min(row, count):
            link(first, names[row])
    return sets


def near_pictures(
    sketches: Sketches, known: Mapping[str, Embedding]
) -> dict[int, list[tuple[str, float]]]:
    """For each row that may be a copy, the known pictures that are like it, the nearest first."""
    if not known or not len(sketches):
        return {}
    stored = np.frombuffer(b"".join(each.outline for each in known.values()), np.uint8)
    distances, places = KDTree(stored.reshape(len(known), -1)).query(
        outlines(sketches), NEIGHBOURS, p=np.inf, distance_upper_bound=NEIGHBOUR_DISTANCE + ROUNDING
    )
    digests = list(known)
    return {
        row: [
            (digests[p], d) for p, d in zip(places[row], distances[row], strict=True) if d < np.inf
        ]
        for row in np.flatnonzero(distances[:, 0] <= COPY_DISTANCE + ROUNDING).tolist()
    }


def recognised(
    sources: Sequence[Source], known: Mapping[str, Embedding], files: Files, form: Form
) -> tuple[list[int], list[list[str]]]:
    """For each image, the first row among its copies, and the known pictures that it shows."""
    digests, first = identify(sources, files).digests, dict[Any, int]()
    strange = [row for row, digest in enumerate(digests) if digest not in known]
    looks, readable = Looks.of([sources[row] for row in strange], form)
    sets = linked_copies(looks, known, files, form)
    shown = [[digest] if digest in known else [] for digest in digests]
    keys: list[Any] = [known[d].likeness if d in known else -1 - n for n, d in enumerate(digests)]
    for subset in sets.subsets():
        pictures = [member for member in subset if isinstance(member, str)]
        for place in subset.difference(pictures):
            row = strange[readable[place]]
            keys[row] = known[pictures[0]].likeness if pictures else ("new", sets[place])
            shown[row] = pictures
    return [first.setdefault(key, row) for row, key in enumerate(keys)], shown
