"""The patches' share, on grids in which a class fills one cell or all of them."""

import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.nn import functional as F

from rcl.discriminant.moments import Moments
from rcl.discriminant.patches import MOST_SHARE, CellSpread, cells_of, fit_patches, poolings_of

CLASSES, SIDE, WIDTH = 3, 6, 24


def scenes(count, *, local):
    """Each image has a ground of its own. Returns the grids, the labels and each class's cell."""
    labels, places = torch.rand(count, CLASSES) < 0.25, torch.rand(count, SIDE**2).argsort(1)
    cells = torch.randn(count, 1, WIDTH) + 0.2 * torch.randn(count, SIDE**2, WIDTH)
    for index, look in enumerate(torch.eye(WIDTH)[:CLASSES]):
        rows = labels[:, index].nonzero().flatten()
        if local:
            cells[rows, places[rows, index]] = 5 * look + 0.5 * torch.randn(len(rows), WIDTH)
        else:
            cells[rows] += 2 * look
    grids = (127 * cells / cells.abs().amax(2, keepdim=True)).round().to(torch.int8)
    return grids.unflatten(1, (SIDE, SIDE)), labels, places[:, :CLASSES]


def fitted(grids, labels):
    moments, spread = Moments(2 * WIDTH, CLASSES), CellSpread(WIDTH)
    moments.add(poolings_of(grids), labels.float())
    spread.add_grids(grids)
    return fit_patches(moments, torch.zeros(CLASSES), spread)


def test_small_things_are_found_where_they_are():
    fit, (grids, labels, places) = fitted(*scenes(1500, local=True)[:2]), scenes(500, local=True)
    assert fit.shares.tolist() == pytest.approx([MOST_SHARE] * CLASSES)
    maps = cells_of(grids) @ fit.directions.T
    assert (maps.argmax(1) == places)[labels].float().mean() > 0.98
    by_mean = average_precision_score(labels, maps.mean(1))
    assert average_precision_score(labels, fit.logits(grids)) > max(0.98, by_mean + 0.3)


def test_a_class_that_fills_its_images_gives_the_patches_no_share():
    assert not fitted(*scenes(1500, local=False)[:2]).shares.any()


def test_many_equal_cells_count_as_one():
    cells = torch.zeros(1, 2, 2, 2, dtype=torch.int8)
    cells[0, :, :, 0], cells[0, 0, 0] = 100, torch.tensor([0, 50])
    expected = [*F.normalize(torch.tensor([3.0, 1.0]), dim=0).tolist(), 0.5**0.5, 0.5**0.5]
    assert poolings_of(cells)[0].tolist() == pytest.approx(expected)


def test_the_usual_peak_lies_between_the_mean_cell_and_that_of_independent_cells():
    grids = torch.randint(-127, 128, (400, SIDE, SIDE, WIDTH), dtype=torch.int8)
    spread, directions = CellSpread(WIDTH), torch.randn(CLASSES, WIDTH)
    spread.add_grids(grids)
    peaks = (cells_of(grids) @ directions.T).amax(1).mean(0)
    assert spread.usual_peaks(directions).numpy() == pytest.approx(0.8 * peaks.numpy(), rel=0.06)
