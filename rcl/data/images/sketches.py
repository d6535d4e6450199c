"""Find the copies of a picture by their pixels, even where one was saved again or resized.

A sketch is a picture in 16 x 16 grey cells, and its mean colour. Two pictures are copies if their
difference looks like a codec's noise: faint beside the picture's detail, and spread over all of it.
The sketches find the likely pairs, and a finer look at both pictures decides.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import morphological_gradient
from scipy.spatial import KDTree
from torch.nn.functional import interpolate

from rcl.data.images.mapped import Images

SIDE, FINE_SIDE = 16, 64
CELLS = SIDE * SIDE
SKETCH_BYTES = CELLS + 3
LUMA = (0.299, 0.587, 0.114)
BATCH_IMAGES = 256
NEIGHBOURS = 8
MOST_COPIES = 8  # more may be a scene that always looks the same
# In grey levels, between the means of a sixteenth of two pictures.
COPY_DISTANCE, NEIGHBOUR_DISTANCE = 3, 8
DETAIL_SHARE = 0.5
# In grey levels: what rounding does, and what a codec may add in any one place.
ROUNDING, LOCAL_NOISE = 1.5, 3
PEAK_SPREADS = 2  # beyond that, in multiples of the whole difference
EDGE_SHARE = 0.1  # of an edge's contrast, by which resizing may change it

Sketches = NDArray[np.uint8]  # [images, SKETCH_BYTES]
Rows = NDArray[np.intp]
Cells = NDArray[np.float32]
PixelsOf = Callable[[int], NDArray[np.uint8] | None]  # None: that picture's file is gone


def sketch(images: Images) -> Sketches:
    parts = [np.zeros((0, SKETCH_BYTES), np.uint8)]
    for batch in images.split(BATCH_IMAGES) if len(images) else ():
        small = interpolate(batch.permute(0, 3, 1, 2), SIDE, mode="bilinear", antialias=True)
        cells = small.expand(-1, 3, -1, -1).flatten(2).double()
        grey = sum(share * cells[:, channel] for channel, share in enumerate(LUMA))
        parts.append(torch.cat([torch.as_tensor(grey), cells.mean(2)], 1).round().byte().numpy())
    return np.concatenate(parts)


def outlines(sketches: Sketches) -> NDArray[np.float64]:
    """The mean of each sixteenth of a picture, and its mean colour."""
    blocks = sketches[:, :CELLS].reshape(-1, 4, SIDE // 4, 4, SIDE // 4).mean((2, 4))
    return np.hstack([blocks.reshape(-1, 16), sketches[:, CELLS:]])


def pixels_in(images: Images) -> PixelsOf:
    return lambda row: images[row : row + 1][0].numpy()


def copy_sets(sketches: Sketches, pixels_of: PixelsOf) -> list[int]:
    """For each picture, the first row among it and its copies."""

    @lru_cache(maxsize=4096)
    def fine(row: int) -> Cells | None:
        pixels = pixels_of(row)
        return None if pixels is None else fine_cells(pixels)

    sets = DisjointSet(range(len(sketches)))
    for one, other, stands_out in likely_pairs(sketches):
        if not sets.connected(one, other) and are_copies(fine(one), fine(other), stands_out):
            sets.merge(one, other)
    first: dict[int, int] = {}
    return [first.setdefault(sets[row], row) for row in range(len(sketches))]


def likely_pairs(sketches: Sketches) -> Iterator[tuple[int, int, bool]]:
    """Each with whether it stands out from the other pictures that are like these two."""
    if not len(sketches):
        return
    whole = np.ascontiguousarray(sketches).view(f"V{sketches.shape[1]}").ravel()
    _, first, places = np.unique(whole, return_index=True, return_inverse=True)
    for row in np.flatnonzero(first[places] != np.arange(len(sketches))).tolist():
        yield int(first[places[row]]), row, True
    distinct = sketches[first]
    tree = KDTree(outlines(distinct))
    starts = range(BATCH_IMAGES, len(distinct), BATCH_IMAGES)
    for rows in np.split(np.arange(len(distinct)), starts):
        ones, others, stand_out = near_sketches(rows, distinct, tree)
        pairs = first[ones].tolist(), first[others].tolist(), stand_out.tolist()
        yield from zip(*pairs, strict=True)


def near_sketches(
    rows: Rows, sketches: Sketches, tree: KDTree
) -> tuple[Rows, Rows, NDArray[np.bool_]]:
    distances, near = tree.query(
        tree.data[rows], NEIGHBOURS + 1, p=np.inf, distance_upper_bound=NEIGHBOUR_DISTANCE
    )
    likely = distances[:, 1] <= COPY_DISTANCE  # the first is the picture itself
    rows, distances, near = rows[likely], distances[likely, 1:], near[likely, 1:]
    own = sketches[rows, None, :CELLS].astype(np.float32)
    difference = own - sketches[near.clip(max=len(sketches) - 1), :CELLS]
    spread = np.where(np.isfinite(distances), np.sqrt((difference**2).mean(2)), np.inf)
    is_near = (
        (distances <= COPY_DISTANCE)
        # The edges of padding are no detail, and they run in one direction.
        & (detail(difference).mean(0) <= DETAIL_SHARE * detail(own).min(0))
        # A difference in one place is a difference in what is shown, such as a defect.
        & (np.abs(difference).max(2, initial=0) <= 2 + 5 * spread)
    )
    stands_out = 2 * spread <= spread.max(1, keepdims=True)
    found, places = np.nonzero(is_near)
    return rows[found], near[found, places], stands_out[found, places]


def detail(cells: Cells) -> Cells:
    """How much neighbouring cells differ: down, and across."""
    grid = cells.reshape(*cells.shape[:2], SIDE, SIDE)
    return np.sqrt([(np.diff(grid, axis=axis) ** 2).mean((2, 3)) for axis in (2, 3)])


def fine_cells(pixels: NDArray[np.uint8]) -> Cells:
    grey = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels).convert("L")
    side = min(FINE_SIDE, len(pixels))
    return np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR), np.float32)


def are_copies(one: Cells | None, other: Cells | None, stands_out: bool) -> bool:
    """Where many pictures are alike, as from a fixed camera, only rounding may part two copies."""
    if one is None or other is None:
        return stands_out
    difference = np.abs(one - other)
    if not stands_out:
        return bool(difference.max() <= ROUNDING)
    edges = np.minimum(morphological_gradient(one, 5), morphological_gradient(other, 5))
    spread = np.sqrt((difference**2).mean())
    return bool((difference - EDGE_SHARE * edges).max() <= LOCAL_NOISE + PEAK_SPREADS * spread)
