import torch
from hypothesis import given
from hypothesis import strategies as st

from rcl.data.labels import Labels
from rcl.data.mixing import cut_mix


def plain_images(count, height, width):
    """Image i is of class i, and filled with i."""
    images = torch.arange(count, dtype=torch.uint8).view(-1, 1, 1, 1).repeat(1, height, width, 3)
    return images, Labels.observe(torch.eye(count).bool())


@given(st.integers(1, 6), st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_each_label_is_its_share_of_the_pixels(count, height, width, seed):
    torch.manual_seed(seed)
    images, labels = cut_mix(*plain_images(count, height, width), 1.0)
    shares = (images.flatten(1)[..., None] == torch.arange(count)).float().mean(1)
    assert torch.allclose(labels.values, shares, atol=1e-6)
    assert (shares.diagonal() >= 0.5).all()


def test_the_chance_is_the_share_of_images_that_are_mixed():
    for chance in (0.0, 0.3, 1.0):
        _, labels = cut_mix(*plain_images(250, 32, 32), chance)
        assert abs((labels.values.diagonal() < 1).float().mean() - chance) < 0.08
