"""Which images and labels are in a discriminant's sums, so that none is counted twice."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rcl.data.examples import Examples
from rcl.data.images.mapped import Images, pixel_digests
from rcl.discriminant.moments import IMAGES_AT_A_TIME


class Changes(NamedTuple):
    """What a set of images changes. Labels are [2, labels]: their rows, and their classes."""

    checksums: Tensor  # by row
    is_new: Tensor
    added: Tensor
    removed: Tensor
    counted: Tensor  # afterwards


def changes_by(data: Examples, counted: Tensor) -> Changes:
    """`counted` has, sorted, each image's checksum, and that plus 1 plus each of its classes."""
    checksums, labels = checksums_of(data.images), data.labels
    parts = torch.arange(len(data), device=data.ids.device).split(IMAGES_AT_A_TIME)
    found = [(rows, labels[rows].positive.nonzero().T) for rows in parts]
    given = torch.cat([torch.stack([rows[at[0]], at[1]]) for rows, at in found], dim=1).cpu()
    held = held_labels(checksums, counted, labels.shape[1])
    given_keys, held_keys = (checksums[rows] + classes + 1 for rows, classes in (given, held))

    is_known = labels.known[tuple(held.to(data.ids.device))].cpu()
    held, held_keys = held[:, is_known], held_keys[is_known]
    is_removed = is_first_outside(held_keys, given_keys)
    kept = counted[~torch.isin(counted, held_keys[is_removed])]
    return Changes(
        checksums,
        is_first_outside(checksums, counted),
        given[:, is_first_outside(given_keys, counted)],
        held[:, is_removed],
        torch.cat([kept, checksums, given_keys]).unique(),
    )


def held_labels(checksums: Tensor, counted: Tensor, classes: int) -> Tensor:
    starts, ends = (torch.searchsorted(counted, checksums + n, right=True) for n in (0, classes))
    sizes = ends - starts
    rows = torch.repeat_interleave(sizes)
    places = ends[rows] - sizes.cumsum(0)[rows] + torch.arange(len(rows))
    return torch.stack([rows, counted[places] - checksums[rows] - 1])


def is_first_outside(keys: Tensor, others: Tensor) -> Tensor:
    is_first = torch.zeros_like(keys, dtype=torch.bool)
    is_first[np.unique(keys.numpy(), return_index=True)[1]] = True
    return is_first & ~torch.isin(keys, others)


def checksums_of(images: Images) -> Tensor:
    leading = b"".join(digest[:8] for digest in pixel_digests(images))
    return torch.from_numpy(np.frombuffer(leading, "<i8") >> 1)  # with room to add a class
