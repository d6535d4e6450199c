import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from rcl.base.errors import UserError
from rcl.data.decode import decode
from rcl.data.own.stream import folder

RAMP = np.linspace(0, 1, 64).reshape(8, 8)


def write_dicom(file, values, kind="MONOCHROME2", bits=12, **tags):
    scan = Dataset()
    scan.set_pixel_data(values, kind, bits)
    scan.SOPClassUID = SecondaryCaptureImageStorage
    scan.update(tags)
    file.parent.mkdir(exist_ok=True)
    scan.save_as(file, enforce_file_format=True)
    return file


def test_a_wide_picture_is_stretched_cropped_or_padded(tmp_path):
    wide = np.tile(np.repeat(np.uint8([50, 200, 200, 90]), 40), (80, 1))
    Image.fromarray(wide).save(file := tmp_path / "wide.png")
    stretched, cropped, padded = (
        decode(file, 16, 1, f)[..., 0] for f in ("stretch", "crop", "pad")
    )
    assert (stretched[:, [0, 8, 15]] == [50, 200, 90]).all()
    assert (cropped[:, 1:-1] == 200).all()
    assert np.array_equal(padded, np.pad(stretched[:8], ((4, 4), (0, 0))))
    Image.new("L", (500, 1), 255).save(file)
    assert decode(file, 16, 1, "pad").sum() == 16 * 255


def test_cmyk_turned_and_transparent_pictures_look_as_in_a_viewer(tmp_path):
    colours = np.random.RandomState(0).randint(256, size=(8, 8, 3), dtype=np.uint8)
    Image.fromarray(colours).convert("CMYK").save(tmp_path / "cmyk.tif")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(colours)).save(tmp_path / "turned.png", exif=exif)
    for name in ("cmyk.tif", "turned.png"):
        assert np.array_equal(decode(tmp_path / name, 8, 3), colours)
    alpha = np.where(RAMP < 0.5, 0, 255).astype(np.uint8)[..., None]
    Image.fromarray(np.dstack([colours, alpha])).save(tmp_path / "cut.png")
    assert np.array_equal(decode(tmp_path / "cut.png", 8, 3), np.where(alpha, colours, 255))


@pytest.mark.parametrize(
    ("stored", "tags", "shown"),
    [
        (np.uint16(RAMP * 4095), {}, RAMP),
        (np.uint16(RAMP * 4095), {"kind": "MONOCHROME1"}, 1 - RAMP),
        (np.uint16(RAMP * 1023), {"bits": 10, "RescaleSlope": 2, "RescaleIntercept": -9}, RAMP),
        (np.int16(RAMP * 4095 - 2048), {}, RAMP),
        (np.uint8(np.dstack([RAMP * 255] * 3)), {"kind": "RGB", "bits": 8}, RAMP),
        (
            np.uint16(RAMP * 2000),
            {"RescaleSlope": 1, "RescaleIntercept": -1000}
            | {"WindowCenter": [0, 500], "WindowWidth": [1000, 50]},
            (2 * RAMP - 0.5).clip(0, 1),
        ),
    ],
)
def test_dicom_is_scaled_by_its_bits_or_its_window(tmp_path, stored, tags, shown):
    pixels = decode(write_dicom(tmp_path / "IM0001", stored, **tags), 8, 1)[..., 0]
    assert np.abs(pixels - 255 * shown).max() <= 1.01


def test_the_dicom_patient_is_the_group_and_the_extra_is_named(tmp_path, monkeypatch):
    for number in range(20):
        file = tmp_path / "ab"[number % 2] / f"1.2.{number}"
        write_dicom(file, np.uint16(RAMP * 200 * number), PatientID=f"P{number // 2}")
    origins = folder(path=tmp_path, image_size=8).origins.values()
    assert all(o.group == f"P{int(o.file.rpartition('.')[2]) // 2}" for o in origins)
    assert len({(o.group, o.split) for o in origins}) == 10
    ungrouped = folder(path=tmp_path, image_size=8, dicom_patients=False).origins.values()
    assert len({origin.group for origin in ungrouped}) == 20
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(UserError, match=r"dicom extra"):
        folder(path=tmp_path, image_size=9)


def test_huge_floating_and_many_frame_images_are_refused_by_name(tmp_path):
    write_dicom(tmp_path / "a/film.dcm", np.zeros((3, 8, 8), np.uint16))
    Image.fromarray(np.float32(RAMP)).save(tmp_path / "a/float.tif")
    Image.new("L", (1, 1)).save(huge := tmp_path / "a/huge.png")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + huge.read_bytes()[24:29]
    content = huge.read_bytes()
    huge.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(UserError, match=r"film.*3 frames.*float.*32-bit.*huge.*150,000,000 pixels"):
        folder(path=tmp_path, image_size=8)
