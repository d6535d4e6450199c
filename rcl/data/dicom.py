"""A DICOM file as a viewer shows it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pydicom import Dataset

PREAMBLE = 128


def is_dicom(file: Path) -> bool:
    if file.suffix.lower() in (".dcm", ".dicom"):
        return True
    try:
        if not file.is_file():  # opening a pipe would wait for ever
            return False
        with file.open("rb") as opened:
            return opened.read(PREAMBLE + 4)[PREAMBLE:] == b"DICM"
    except OSError:
        return False


def read_header(file: Path) -> "Dataset":
    """The pixels are read only when they are asked for."""
    try:
        from pydicom import dcmread
    except ImportError:
        raise ValueError("it needs rcl's dicom extra: pip install pydicom") from None
    return dcmread(file, defer_size=1024)


def patient_of(file: Path) -> str:
    return str(read_header(file).get("PatientID") or "").strip() if is_dicom(file) else ""


def displayed(scan: "Dataset") -> NDArray[np.uint8]:
    """[rows, columns] or [rows, columns, 3], with black at 0."""
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi_lut

    if int(scan.get("NumberOfFrames") or 1) > 1:
        raise ValueError(f"it has {scan.NumberOfFrames} frames, and only one can be read")
    stored, kind = scan.pixel_array, scan.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        colours = apply_color_lut(stored, scan)[..., :3]
        return as_bytes(colours / np.iinfo(colours.dtype).max)
    if not kind.startswith("MONOCHROME"):  # pydicom has made it RGB
        return as_bytes(stored / (2**scan.BitsStored - 1))
    values = apply_modality_lut(stored, scan)
    if scan.get("VOILUTSequence"):
        depth = scan.VOILUTSequence[0].LUTDescriptor[2]
        shown = apply_voi_lut(values.round().astype(np.int64), scan) / (2**depth - 1)
    elif scan.get("WindowCenter") is not None and scan.get("WindowWidth") is not None:
        shown = windowed(values, scan)
    else:
        low, high = value_range(scan)
        shown = (values - low) / (high - low)
    return as_bytes(1 - shown if kind == "MONOCHROME1" else shown)


def windowed(values: NDArray[np.float64], scan: "Dataset") -> NDArray[np.float64]:
    """From 0 to 1, by the first window. pydicom scales its output to the range of the values."""
    from pydicom.pixels.processing import apply_windowing

    ends = apply_windowing(np.array([-1e30, 1e30]), scan)
    return (apply_windowing(values, scan) - ends[0]) / (ends[1] - ends[0])


def value_range(scan: "Dataset") -> tuple[float, float]:
    """All that the stored bits can hold, after the modality's rescaling."""
    from pydicom.pixels.processing import apply_modality_lut

    lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
    ends = apply_modality_lut(np.array([lowest, lowest + 2**scan.BitsStored - 1]), scan)
    return float(ends.min()), float(ends.max())


def as_bytes(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    return (shares * 255).round().clip(0, 255).astype(np.uint8)
