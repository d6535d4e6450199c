import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as vision

from rcl.data.rand_augment import OPERATIONS, RandAugment, transformed
from rcl.data.resized_crop import ResizedCrop, resized
from rcl.training.device.step_trace import trace_step

# At half the greatest magnitude.
TORCHVISIONS = {
    "identity": lambda x, sign: x,
    "shear_x": lambda x, sign: vision.affine(x, 0, [0, 0], 1, [sign * 8.5308, 0]),
    "shear_y": lambda x, sign: vision.affine(x, 0, [0, 0], 1, [0, sign * 8.5308]),
    "translate_x": lambda x, sign: vision.affine(x, 0, [sign * 7, 0], 1, [0, 0]),
    "translate_y": lambda x, sign: vision.affine(x, 0, [0, sign * 5], 1, [0, 0]),
    "rotate": lambda x, sign: vision.rotate(x, sign * 15),
    "brightness": lambda x, sign: vision.adjust_brightness(x, 1 + sign * 0.45),
    "colour": lambda x, sign: vision.adjust_saturation(x, 1 + sign * 0.45),
    "contrast": lambda x, sign: vision.adjust_contrast(x, 1 + sign * 0.45),
    "sharpness": lambda x, sign: vision.adjust_sharpness(x, 1 + sign * 0.45),
    "posterize": lambda x, sign: vision.posterize(x, 6),
    "solarize": lambda x, sign: vision.solarize(x, 127.5),
    "auto_contrast": lambda x, sign: vision.autocontrast(x),
    "equalize": lambda x, sign: vision.equalize(x),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_each_image_takes_torchvisions_form_of_its_own_operation(channels, sign):
    images = torch.randint(30, 200, (len(OPERATIONS), 24, 32, channels), dtype=torch.uint8)
    chosen = torch.arange(len(images))
    views = transformed(images, chosen, torch.full_like(chosen, sign), 0.5)
    for name, image, view in zip(OPERATIONS, images, views, strict=True):
        expected = TORCHVISIONS[name](image.permute(2, 0, 1), sign).permute(1, 2, 0)
        agrees = (view.int() - expected.int()).abs() <= 1
        assert agrees.float().mean() > 0.99, name


def test_a_box_is_resized_as_torchvision_does():
    images = torch.randint(256, (3, 20, 30, 3), dtype=torch.uint8)
    boxes = [[0, 0, 20, 30], [3, 7, 5, 11], [19, 0, 1, 2]]
    crops = resized(images, torch.tensor(boxes).float(), 20, 30)
    for image, box, crop in zip(images.permute(0, 3, 1, 2).float(), boxes, crops, strict=True):
        expected = vision.resized_crop(image, *box, [20, 30], antialias=False).permute(1, 2, 0)
        assert (crop - expected).abs().max() <= 0.51


def test_the_boxes_are_distributed_as_torchvisions():
    image = torch.zeros(3, 32, 32)
    theirs = [
        v2.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)
    ]
    ours = ResizedCrop().boxes(torch.zeros(2000, 32, 32, 1))
    assert min(ks_2samp(ours, torch.tensor(theirs)).pvalue) > 0.01


@given(
    st.sampled_from([RandAugment(3, 30, "resized_crop"), ResizedCrop(padding=4)]),
    st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3])),
)
def test_any_batch_keeps_its_form_and_nothing_waits_for_the_host(augment, shape):
    images = torch.randint(256, shape, dtype=torch.uint8)
    before, views = images.clone(), []
    assert trace_step(lambda: views.append(augment(images))).host_read is None
    assert (views[0].shape, views[0].dtype, images.equal(before)) == (shape, torch.uint8, True)


@pytest.mark.parametrize("augment", [RandAugment(after="none"), ResizedCrop()])
def test_copies_of_one_image_get_different_views(augment):
    images = torch.randint(256, (1, 16, 16, 3), dtype=torch.uint8).repeat(32, 1, 1, 1)
    assert len(augment(images).unique(dim=0)) > 20
