"""What a model's own image processor does to pixels, measured on plain colours.

Its settings do not say it all: some processors reverse the channels, never normalise, or do so
twice. Its resizing and cropping are left to the data set.
"""

from typing import Any

import numpy as np
import transformers

from rcl.base.errors import UserError
from rcl.models.backbones.base import brief
from rcl.models.backbones.transformers_format.configs import Blueprint, vision_setting

SIDE = 64
TOLERANCE = 1e-4  # of the range from black to white


def pixel_facts(name: str, source: str, settings: dict[str, Any], config: Any) -> Blueprint:
    """`mean` and `std` of RGB values from 0 to 1, and whether the model then takes them as BGR."""
    processor = processor_of(name, source, settings, config)
    channels = vision_setting(config, "num_channels", 3)
    colours = np.array([[0] * channels, [255] * channels, np.linspace(40, 200, channels).round()])
    black, white, mixed = (processed(name, processor, colour) for colour in colours)
    shares = (mixed - black) / np.maximum(white - black, TOLERANCE)
    for is_bgr in (False, True):
        order = slice(None, None, -1 if is_bgr else 1)
        if np.allclose(shares[order], colours[2] / 255, atol=TOLERANCE):
            std = 1 / (white - black)[order]
            mean = (0 - black[order]) * std
            return {
                "mean": as_stated(mean, getattr(processor, "image_mean", None)),
                "std": as_stated(std, getattr(processor, "image_std", None)),
                "bgr": is_bgr,
            }
    raise UserError(
        f"The image processor of backbone.model={name} changes colours by more than a mean and a "
        "deviation, which rcl cannot follow.\nChoose another model, or load it in a backbone of "
        "your own."
    )


def processor_of(name: str, source: str, settings: dict[str, Any], config: Any) -> Any:
    kind = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    if not kind and type(config) not in transformers.IMAGE_PROCESSOR_MAPPING:
        return transformers.ViTImageProcessor.from_dict(settings)  # it does as the settings say
    try:
        return transformers.AutoImageProcessor.from_pretrained(
            source, config=config, trust_remote_code=False
        )
    except ValueError as error:
        raise UserError(
            f"Cannot build the image processor of backbone.model={name}: {brief(error)}.\n"
            "rcl never runs a model's own code. Upgrade transformers, or choose another model."
        ) from error


def processed(name: str, processor: Any, colour: np.ndarray) -> np.ndarray:
    """The colour as the model gets it. It is read at the centre, as some processors pad."""
    image = np.full((SIDE, SIDE, len(colour)), colour, dtype=np.uint8)
    inputs = processor(images=image, input_data_format="channels_last", return_tensors="pt")
    maps = inputs.get("pixel_values")
    if maps is None or maps.dim() != 4 or maps.shape[1] != len(colour):
        raise UserError(
            f"The image processor of backbone.model={name} does not give it whole images with "
            f"{len(colour)} channels.\nChoose another model, or load it in a backbone of your own."
        )
    return maps[0, :, maps.shape[2] // 2, maps.shape[3] // 2].double().numpy()


def as_stated(measured: np.ndarray, stated: Any) -> list[float]:
    """The processor's own numbers where they hold, since a measurement has rounding errors."""
    is_comparable = stated is not None and np.size(stated) in (1, len(measured))
    if is_comparable and np.allclose(measured, stated, rtol=1e-5, atol=1e-6):
        return np.full(len(measured), stated, dtype=float).tolist()
    return measured.round(7).tolist()
