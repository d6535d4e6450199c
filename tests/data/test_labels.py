import torch
from hypothesis import given
from hypothesis import strategies as st

from rcl.data.labels import INFERRED, OBSERVED, UNKNOWN, Labels


def test_only_hides_values_as_well_as_states():
    labels = Labels.observe(torch.tensor([[True, True, False]]))
    shown = labels.only(torch.tensor([True, False, True]))
    assert shown.values.tolist() == [[1, 0, 0]]
    assert shown.states.tolist() == [[OBSERVED, UNKNOWN, OBSERVED]]


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()), min_size=1))
def test_inference_fills_unknown_cells_of_its_classes_and_nothing_else(cells):
    truth, visible, asked, guess = (torch.tensor([column]) for column in zip(*cells, strict=True))
    labels = Labels.observe(truth).only(visible).infer(asked, guess.float())
    for index, (true, shown, wanted, guessed) in enumerate(cells):
        expected = (true, OBSERVED) if shown else (guessed, INFERRED) if wanted else (0, UNKNOWN)
        assert (labels.values[0, index], labels.states[0, index]) == expected
    assert torch.equal(labels.infer(asked, 1 - guess.float()).values, labels.values)
