import pytest
import torch

from rcl.buffers.storage import is_repeated_later


@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_of_the_images_for_one_slot_only_the_last_stays(count):
    slots = torch.randint(12, [count], generator=torch.Generator().manual_seed(count))
    listed = slots.tolist()
    expected = [slot in listed[place + 1 :] for place, slot in enumerate(listed)]
    assert is_repeated_later(slots).tolist() == expected
