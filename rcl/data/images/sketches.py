"""Find the copies of a picture by their pixels, even where one was saved again or resized.

A sketch is a picture in 16 x 16 grey cells, and its mean colour. Two are copies if their difference
looks like a codec's noise: faint beside the picture's detail, and spread over all of it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch.nn.functional import interpolate

from rcl.base.files import DamagedFileError
from rcl.base.tensor_files import load_arrays, save_arrays
from rcl.data.images.mapped import Images
from rcl.record.folder import RunFolder

SIDE = 16
CELLS = SIDE * SIDE
SKETCH_BYTES = CELLS + 3
LUMA = (0.299, 0.587, 0.114)
BATCH_IMAGES = 256
NEIGHBOURS = 8
# In grey levels, between the means of a sixteenth of two pictures.
COPY_DISTANCE, NEIGHBOUR_DISTANCE = 3, 8
DETAIL_SHARE = 0.5
Sketches = NDArray[np.uint8]  # [images, SKETCH_BYTES]
Rows = NDArray[np.intp]
SKETCHES_FORMAT = 1


def sketch(images: Images) -> Sketches:
    parts = [np.zeros((0, SKETCH_BYTES), np.uint8)]
    for batch in images.split(BATCH_IMAGES) if len(images) else ():
        small = interpolate(batch.permute(0, 3, 1, 2), SIDE, mode="bilinear", antialias=True)
        cells = small.expand(-1, 3, -1, -1).flatten(2).double()
        grey = sum(share * cells[:, channel] for channel, share in enumerate(LUMA))
        parts.append(torch.cat([torch.as_tensor(grey), cells.mean(2)], 1).round().byte().numpy())
    return np.concatenate(parts)


def copy_sets(sketches: Sketches) -> list[int]:
    """A number for each picture, which only its copies share."""
    if not len(sketches):
        return []
    whole = np.ascontiguousarray(sketches).view(f"V{sketches.shape[1]}").ravel()
    _, first, places = np.unique(whole, return_index=True, return_inverse=True)
    distinct = sketches[first]
    blocks = distinct[:, :CELLS].reshape(-1, 4, SIDE // 4, 4, SIDE // 4).mean((2, 4))
    tree = KDTree(np.hstack([blocks.reshape(-1, 16), distinct[:, CELLS:]]))
    starts = range(BATCH_IMAGES, len(distinct), BATCH_IMAGES)
    batches = np.split(np.arange(len(distinct)), starts)
    ones, others = np.hstack([copies_of(rows, distinct, tree) for rows in batches])
    links = coo_array((np.ones(len(ones)), (ones, others)), shape=(len(distinct),) * 2)
    return connected_components(links, directed=False)[1][places].tolist()


def copies_of(rows: Rows, sketches: Sketches, tree: KDTree) -> Rows:
    """[2, pairs]"""
    distances, near = tree.query(
        tree.data[rows], NEIGHBOURS + 1, p=np.inf, distance_upper_bound=NEIGHBOUR_DISTANCE
    )
    likely = distances[:, 1] <= COPY_DISTANCE  # the first is the picture itself
    rows, distances, near = rows[likely], distances[likely, 1:], near[likely, 1:]
    own = sketches[rows, None, :CELLS].astype(np.float32)
    difference = own - sketches[near.clip(max=len(sketches) - 1), :CELLS]
    spread = np.where(np.isfinite(distances), np.sqrt((difference**2).mean(2)), np.inf)
    is_copy = (
        (distances <= COPY_DISTANCE)
        # The edges of padding are no detail, and they run in one direction.
        & (detail(difference).mean(0) <= DETAIL_SHARE * detail(own).min(0))
        # A difference in one place is a difference in what is shown, such as a defect.
        & (np.abs(difference).max(2, initial=0) <= 2 + 5 * spread)
        # Where many pictures are alike, as from a fixed camera, a copy must stand out.
        & (2 * spread <= spread.max(1, keepdims=True))
    )
    found, places = np.nonzero(is_copy)
    return np.stack([rows[found], near[found, places]])


def detail(cells: NDArray[np.float32]) -> NDArray[np.float32]:
    """How much neighbouring cells differ: down, and across."""
    grid = cells.reshape(*cells.shape[:2], SIDE, SIDE)
    return np.sqrt([(np.diff(grid, axis=axis) ** 2).mean((2, 3)) for axis in (2, 3)])


class Sketch(NamedTuple):
    """What a later run needs to know a copy of a picture, when the file is gone."""

    cells: bytes  # a row of sketches.sketch
    label: int = -1  # its class, in a single-label stream


def write_sketches(folder: RunFolder, sketches: Mapping[int, Sketch]) -> None:
    if sketches:
        labels = np.array([sketch.label for sketch in sketches.values()])
        arrays = {"ids": np.array([*sketches]), "labels": labels, "cells": stacked(sketches)}
        save_arrays(arrays, folder.sketches, SKETCHES_FORMAT)


def read_sketches(folder: RunFolder) -> dict[int, Sketch]:
    """None, where the run is older than this file or has lost it."""
    try:
        stored = load_arrays(folder.sketches, SKETCHES_FORMAT)
        cells = stored["cells"].astype(np.uint8).reshape(-1, SKETCH_BYTES)
        rows = zip(stored["ids"].tolist(), cells, stored["labels"].tolist(), strict=True)
        return {int(number): Sketch(row.tobytes(), int(label)) for number, row, label in rows}
    except (DamagedFileError, KeyError, TypeError, ValueError):
        return {}


def stacked(*parts: Mapping[int, Sketch]) -> Sketches:
    content = b"".join(sketch.cells for part in parts for sketch in part.values())
    return np.frombuffer(content, np.uint8).reshape(-1, SKETCH_BYTES)
