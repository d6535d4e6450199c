"""A DICOM file as a viewer shows it."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rcl.data.images.contrast import DeepImage, Values, as_bytes
from rcl.data.images.dicom_grey import grey_image, value_range, windowed
from rcl.data.images.gdcm_process import decompressed

if TYPE_CHECKING:
    from pydicom import Dataset

PREAMBLE = 128
PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
NEEDS_EXTRA = "it needs rcl's dicom extra: pip install pydicom python-gdcm"


def is_dicom(file: Path | bytes) -> bool:
    if isinstance(file, bytes):
        return file.startswith(b"DICM", PREAMBLE)
    if file.suffix.lower() in (".dcm", ".dicom"):
        return True
    try:
        if not file.is_file():  # opening a pipe would wait for ever
            return False
        with file.open("rb") as opened:
            return opened.read(PREAMBLE + 4)[PREAMBLE:] == b"DICM"
    except OSError:
        return False


def is_document(file: Path) -> bool:
    """A DICOM file of a kind that holds no picture: a report, a plan or a directory.

    A damaged file is none, so that reading it tells of the damage.
    """
    with suppress(Exception):
        from pydicom.filereader import read_file_meta_info

        if not file.is_file():
            return False
        kind = None
        with suppress(Exception):  # some files begin without this header
            kind = read_file_meta_info(file).MediaStorageSOPClassUID
        if not kind or "Image Storage" not in kind.name:
            scan = read_header(file)
            kind = kind or scan.SOPClassUID
            return "Image Storage" not in kind.name and not any(tag in scan for tag in PIXEL_TAGS)
    return False


def read_header(file: Path | bytes) -> "Dataset":
    """The pixels are read only when they are asked for."""
    try:
        from pydicom import dcmread
        from pydicom.uid import UID, ImplicitVRLittleEndian
    except ImportError:
        raise ValueError(NEEDS_EXTRA) from None
    with BytesIO(file) if isinstance(file, bytes) else file.open("rb") as opened:
        start = opened.read(PREAMBLE + 4)
    if start[PREAMBLE:] != b"DICM" and start[:2] not in (b"\x02\0", b"\x08\0", b"\0\x08"):
        raise ValueError("it is no DICOM file")  # which at least begins with an early tag
    if isinstance(file, bytes):
        scan = dcmread(BytesIO(file), force=True)
    else:
        scan = dcmread(file, defer_size=1024, force=True)
    if not scan.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little = scan.original_encoding
        explicit = UID(f"{ImplicitVRLittleEndian}.{1 if is_little else 2}")
        scan.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else explicit
    return scan


def patient_of(file: Path | bytes) -> str:
    return str(read_header(file).get("PatientID") or "").strip() if is_dicom(file) else ""


def picture_in(scan: "Dataset", version: int) -> DeepImage | NDArray[np.uint8]:
    """A grey picture's values, or a coloured one's pixels."""
    from pydicom.pixels.processing import apply_color_lut

    if not any(tag in scan for tag in PIXEL_TAGS):
        raise ValueError("it is a DICOM file without pixels")
    if int(scan.get("NumberOfFrames") or 1) > 1:
        raise ValueError(f"it has {scan.NumberOfFrames} frames, and only one can be read")
    stored, kind = stored_pixels(scan), scan.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        colours = apply_color_lut(stored, scan)[..., :3]
        return as_bytes(colours / np.iinfo(colours.dtype).max)
    if not kind.startswith("MONOCHROME"):  # pydicom has made it RGB
        return as_bytes(stored / (2**scan.BitsStored - 1))
    if version == 1:
        with suppress(Exception):  # what that version refused is read as it is today
            shares = shares_in_version_1(scan, stored)
            return DeepImage(stored, lambda _: shares, kind == "MONOCHROME1", is_windowed=True)
    return grey_image(scan, stored)


def shares_in_version_1(scan: "Dataset", stored: Values) -> Values:
    from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut

    values = apply_modality_lut(stored, scan)
    if scan.get("VOILUTSequence"):
        depth = scan.VOILUTSequence[0].LUTDescriptor[2]
        return apply_voi_lut(values.round().astype(np.int64), scan) / (2**depth - 1)
    if scan.get("WindowCenter") is not None and scan.get("WindowWidth") is not None:
        return windowed(values, scan)
    low, high = value_range(scan)
    return (values - low) / (high - low)


def stored_pixels(scan: "Dataset") -> Values:
    """GDCM is asked last, as it needs a process of its own."""
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.utils import pixel_array

    syntax = scan.file_meta.TransferSyntaxUID
    if not syntax.is_compressed or not isinstance(scan.filename, str):
        return scan.pixel_array
    plugins = get_decoder(syntax).available_plugins
    for plugin in sorted({*plugins} - {"gdcm"}, reverse=True):
        with suppress(RuntimeError):
            return pixel_array(scan, decoding_plugin=plugin)
    if syntax.name.startswith("JPEG Extended") and "pylibjpeg" not in plugins:
        raise ValueError("12-bit JPEG needs a decoder: pip install pylibjpeg pylibjpeg-libjpeg")
    if "gdcm" in plugins:
        return decompressed(scan.filename)
    if plugins:
        raise ValueError("its compressed pixels cannot be decoded")
    if "gdcm" in str(get_decoder(syntax).missing_dependencies):
        raise ValueError(NEEDS_EXTRA)
    return scan.pixel_array  # whose error names the decoders that are missing
