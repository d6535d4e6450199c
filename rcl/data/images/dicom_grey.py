"""A grey DICOM image by the standard's steps: modality, values of interest, and polarity.

The sections named here are those of DICOM's part 3.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rcl.data.images.contrast import DeepImage, Values, between

if TYPE_CHECKING:
    from pydicom import Dataset

FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
FRAME_MACROS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
DISPLAY_TAGS = (
    *("RescaleSlope", "RescaleIntercept", "ModalityLUTSequence", "PresentationLUTShape"),
    *("WindowCenter", "WindowWidth", "VOILUTFunction", "VOILUTSequence"),
    *("PixelPaddingValue", "PixelPaddingRangeLimit"),
)


def grey_image(scan: "Dataset", stored: Values) -> DeepImage:
    gather_display_tags(scan)
    shape = scan.get("PresentationLUTShape")
    # The shape restates the photometric interpretation (C.7.6.1), and is no second inversion.
    inverted = shape == "INVERSE" if shape else scan.PhotometricInterpretation == "MONOCHROME1"
    values = modality_values(stored, scan)
    is_windowed = "VOILUTSequence" in scan or has_window(scan) or stored.itemsize == 1
    if "VOILUTSequence" in scan:
        scale = partial(by_table, scan=scan)
    elif has_window(scan):
        scale = partial(windowed, scan=scan)
    elif "BitsStored" in scan:
        low, high = value_range(scan)
        scale = partial(between, low=low, high=high)
    else:
        return DeepImage(np.nan_to_num(values), None, inverted, ~np.isfinite(values))
    return DeepImage(values, scale, inverted, padding_of(stored, scan), is_windowed)


def gather_display_tags(scan: "Dataset") -> None:
    """Bring an enhanced file's tags to the top (C.7.6.16), and take an empty tag for none."""
    for groups in FUNCTIONAL_GROUPS:
        for group in (scan.get(groups) or [])[:1]:
            for macro in FRAME_MACROS:
                for item in (group.get(macro) or [])[:1]:
                    for name in DISPLAY_TAGS:
                        if name in item and not item[name].is_empty:
                            scan[name] = item[name]
    for name in DISPLAY_TAGS:
        if name in scan and (scan[name].is_empty or is_empty_table(scan[name])):
            del scan[name]
    if "RescaleSlope" in scan or "RescaleIntercept" in scan:
        scan.RescaleSlope = scan.get("RescaleSlope") or 1
        scan.RescaleIntercept = scan.get("RescaleIntercept") or 0


def is_empty_table(tag: Any) -> bool:
    return tag.VR == "SQ" and not (tag[0].get("LUTDescriptor") and tag[0].get("LUTData"))


def has_window(scan: "Dataset") -> bool:
    if "WindowCenter" not in scan or "WindowWidth" not in scan:
        return False
    width = float(np.ravel(scan.WindowWidth)[0])
    return width >= 1 if scan.get("VOILUTFunction", "LINEAR") == "LINEAR" else width > 0


def modality_values(stored: Values, scan: "Dataset") -> Values:
    from pydicom.pixels.processing import apply_modality_lut

    if scan.get("ModalityLUTSequence"):
        return looked_up(stored, scan.ModalityLUTSequence[0], scan)
    return apply_modality_lut(stored, scan)


def by_table(values: Values, scan: "Dataset") -> Values:
    table = scan.VOILUTSequence[0]
    return looked_up(values.round(), table, scan) / (2 ** table.LUTDescriptor[2] - 1)


def looked_up(values: Values, table: "Dataset", scan: "Dataset") -> Values:
    """C.11.2.1.1. pydicom's own lookup wraps around in a long table of 8-bit entries."""
    count, first = table.LUTDescriptor[0] % 2**16 or 2**16, table.LUTDescriptor[1]
    if first >= 2**15 and (scan.get("PixelRepresentation") or scan.get("RescaleIntercept", 0) < 0):
        first -= 2**16  # a file with implicit types cannot say that the number is signed
    if isinstance(table.LUTData, bytes):
        order = "<" if scan.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(table.LUTData, f"{order}u2")
    else:
        entries = np.array(table.LUTData, ndmin=1)
    if len(entries) < count and table.LUTDescriptor[2] == 8:  # two entries to a word
        entries = entries.astype("<u2").view(np.uint8)
    if len(entries) < count:
        raise ValueError("its lookup table is cut short")
    return entries[(values.astype(np.int64) - first).clip(0, count - 1)]


def windowed(values: NDArray[np.float64], scan: "Dataset") -> NDArray[np.float64]:
    """From 0 to 1, by the first window. pydicom scales its output to the range of the values."""
    from pydicom.pixels.processing import apply_windowing

    if "BitsStored" not in scan:  # floating-point pixels, for which any range serves
        scan.BitsStored, scan.PixelRepresentation = 16, 0
    ends = apply_windowing(np.array([-1e30, 1e30]), scan)
    return (apply_windowing(values, scan) - ends[0]) / (ends[1] - ends[0])


def value_range(scan: "Dataset") -> tuple[float, float]:
    """All that the stored bits can hold, after the modality's rescaling."""
    lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
    ends = modality_values(np.array([lowest, lowest + 2**scan.BitsStored - 1]), scan)
    return float(ends.min()), float(ends.max())


def padding_of(stored: Values, scan: "Dataset") -> NDArray[np.bool_] | None:
    """C.7.5.1.1.2: stored values that only fill the rectangle around the picture."""
    if not isinstance(first := scan.get("PixelPaddingValue"), int):
        return None
    ends = np.array([first, scan.get("PixelPaddingRangeLimit", first)])
    ends = ends.astype(np.int16 if scan.PixelRepresentation else np.uint16)
    return (ends.min() <= stored) & (stored <= ends.max())
