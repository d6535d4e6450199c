"""Labels at two bits a cell, against the dense ones."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from digit_files import digit_run
from hypothesis import given
from hypothesis import strategies as st

from rcl.data import labels as module
from rcl.data.labels import Labels, PackedLabels, SparseLabels
from rcl.record.folder import RunFolder


@given(st.integers(1, 30), st.integers(1, 20), st.integers(0, 99))
def test_they_are_the_dense_ones(images, classes, seed):
    random = torch.Generator().manual_seed(seed)
    truth, known, mask = torch.rand(3, images, classes, generator=random) < 0.6
    cells = (np.array(table.numpy().nonzero()) for table in (truth, ~known))
    sparse, dense = (
        SparseLabels(PackedLabels.of_cells((images, classes), *cells)),
        Labels.observe(truth).only(known),
    )
    for change in (
        lambda x: x,
        lambda x: x.only(mask),
        lambda x: x.only(mask[0]),
        lambda x: x[mask[:, 0]],
    ):
        with patch.object(module, "MOST_DENSE_CELLS", 0):
            one, other = change(sparse), change(dense)
        assert one.values.equal(other.values)
        assert one.states.equal(other.states)
    torch.testing.assert_close(sparse.frequencies(), dense.frequencies())


@pytest.mark.parametrize(
    ("strategy", "multi_label"), [("bda", True), pytest.param("er", False, marks=pytest.mark.slow)]
)
def test_a_run_is_the_same_with_them(tmp_path, monkeypatch, strategy, multi_label):
    results = []
    for cells in (2**22, 300):
        monkeypatch.setattr(module, "MOST_DENSE_CELLS", cells)
        settings = (
            f"strategy={strategy}",
            "dataset.tasks=2",
            *(["epochs=1"] if strategy == "er" else []),
        )
        run, _ = digit_run(tmp_path / str(cells), *settings, multi_label=multi_label)
        result = RunFolder(run).read_result()
        results.append((result["stream"]["hash"], result["weights_sha256"]))
    assert results[0] == results[1]
