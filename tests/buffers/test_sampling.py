import itertools

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from rcl.base.settings import TrainingSettings
from rcl.data.augment import crop_flip, flip
from rcl.training.batches import Batches


def test_each_image_gets_one_of_the_162_crops_and_all_of_them_occur():
    image = np.random.RandomState(0).randint(1, 256, (6, 7, 3)).astype(np.uint8)
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)))
    crops = [padded[y : y + 6, x : x + 7] for y, x in itertools.product(range(9), repeat=2)]
    expected = {view.tobytes() for crop in crops for view in (crop, crop[:, ::-1])}
    augmented = crop_flip(torch.from_numpy(image).repeat(3000, 1, 1, 1))
    assert augmented.dtype == torch.uint8
    assert len(expected) == 162
    assert {view.numpy().tobytes() for view in augmented} == expected


def test_a_crop_takes_no_pixel_from_a_neighbouring_image():
    images = torch.arange(1, 51, dtype=torch.uint8).view(-1, 1, 1, 1).repeat(1, 8, 8, 3)
    cropped = crop_flip(images)
    assert ((cropped == images) | (cropped == 0)).all()


def test_flip_mirrors_about_half_of_the_images_left_to_right():
    images = (
        torch.tensor([[1, 2], [3, 4]], dtype=torch.uint8).view(1, 2, 2, 1).repeat(1000, 1, 1, 1)
    )
    views, counts = flip(images).flatten(1).unique(dim=0, return_counts=True)
    assert views.tolist() == [[1, 2, 3, 4], [2, 1, 4, 3]]
    assert 440 < counts[0] < 560


def order(images, task=0, first_step=0, **settings):
    batches = Batches(images, task, TrainingSettings(**settings), torch.device("cpu"), first_step)
    rows = [batch.tolist() for batch in batches]
    assert len(rows) == len(batches)
    return rows


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 3), st.data())
def test_an_epoch_holds_each_image_once_and_any_step_can_start_the_rest(images, size, epochs, data):
    whole = order(images, batch_size=size, epochs=epochs)
    for epoch in np.reshape(list(itertools.chain(*whole)), (epochs, images)):
        assert sorted(epoch) == list(range(images))
    start = data.draw(st.integers(0, len(whole)))
    assert order(images, first_step=start, batch_size=size, epochs=epochs) == whole[start:]


def test_seed_task_and_epoch_each_change_the_order():
    orders = [*order(20, epochs=2), *order(20, task=1, epochs=1), *order(20, seed=1, epochs=1)]
    assert len(set(map(tuple, orders))) == 4
