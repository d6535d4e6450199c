import re
import shutil
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from pictures import photograph, write_classes, write_dicom
from PIL import Image, ImageOps

from rcl.base.errors import UserError
from rcl.data.images.decode import decode, reads_heic
from rcl.data.images.settings import Decoding
from rcl.data.own.stream import folder

RAMP = np.linspace(0, 1, 64).reshape(8, 8)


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
    origins = folder(path=tmp_path, image_size=8).provenance.origins.values()
    assert all(o.group == f"P{int(o.file.rpartition('.')[2]) // 2}" for o in origins)
    assert len({(o.group, o.split) for o in origins}) == 10
    ungrouped = folder(
        path=tmp_path, image_size=8, dicom_patients=False
    ).provenance.origins.values()
    assert len({origin.group for origin in ungrouped}) == 20
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(UserError, match=r"dicom extra"):
        folder(path=tmp_path, image_size=9)


def test_huge_endless_and_many_frame_images_are_refused_by_name(tmp_path):
    write_dicom(tmp_path / "a/film.dcm", np.zeros((3, 8, 8), np.uint16))
    Image.new("1", (1, 100_001)).save(tmp_path / "a/strip.png")
    Image.new("L", (1, 1)).save(huge := tmp_path / "a/huge.png")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + huge.read_bytes()[24:29]
    content = huge.read_bytes()
    huge.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(
        UserError, match=r"film.*3 frames.*huge.*150,000,000.*strip.*100,000 pixels"
    ):
        folder(path=tmp_path, image_size=8)


def test_avif_is_read_and_heic_with_its_extra(tmp_path, monkeypatch):
    write_classes(tmp_path, {"a": 5, "b": 5})
    photograph(0).save(tmp_path / "a/new.avif", quality=95)
    assert np.abs(decode(tmp_path / "a/new.avif", 48, 3) - np.int16(photograph(0))).mean() < 4
    # Red, green, blue and black quarters, stored on their side.
    heic = Path(shutil.copy(Path(__file__).parents[1] / "fixtures/quarters.heic", tmp_path / "b"))
    quarters = decode(heic, 32, 3)[8::16, 8::16].reshape(4, 3)
    assert np.abs(quarters - 255 * np.eye(4, 3)).max() <= 2
    assert len(folder(path=tmp_path, image_size=8).provenance.origins) == 12
    assert len(folder(path=tmp_path, image_size=8, reader_version=1).provenance.origins) == 10

    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    reads_heic.cache_clear()
    try:
        (warning,) = folder(path=tmp_path, image_size=8).warnings
    finally:
        reads_heic.cache_clear()
    assert ("heic extra" in warning, "quarters.heic" in warning) == (True, True)


def test_each_kind_of_distortion_is_told_once(tmp_path):
    write_classes(tmp_path, {"a": 5, "b": 5})
    for number in range(4):
        photograph(number, (60, 40)).save(tmp_path / f"a/wide{number}.png")
    photograph(5).save(tmp_path / "b/film.gif", save_all=True, append_images=[photograph(6)])
    Image.new("RGBA", (8, 8)).save(tmp_path / "b/clear.png")
    for _ in range(2):  # the cache remembers
        stream = folder(path=tmp_path, image_size=8, channels=1, fit="stretch")
        (frames,), stretched = stream.warnings, "".join(stream.messages)
        assert "1.5 times (4 images: a/wide0.png, a/wide1.png, a/wide2.png and 1 more)" in stretched
        assert "first of several frames or pages is read (1 image: b/film.gif)" in frames
        assert any(re.match(r"Transparent.*1 image: b/clear.png", line) for line in stream.messages)
        assert any("Colours are made grey (15 images" in line for line in stream.messages)
    cropped = folder(path=tmp_path, image_size=8, fit="crop")
    assert len(cropped.warnings) == 1
    assert any("leaves out up to 33%" in line for line in cropped.messages)


@pytest.mark.parametrize(("ink", "ground"), [(255, 128), (0, 255), (128, 255)])
def test_a_drawing_on_transparency_stands_out_from_its_ground(tmp_path, ink, ground):
    pixels = np.full((8, 8, 4), (ink, ink, ink, 0), np.uint8)
    pixels[2:5, 1:7, 3] = 255
    Image.fromarray(pixels).save(file := tmp_path / "icon.png")
    assert np.array_equal(decode(file, 8, 1)[..., 0], np.where(pixels[..., 3], ink, ground))
    assert decode(file, 8, 1, decoding=Decoding(version=2))[0, 0] == 255


def test_filling_keeps_the_shape_and_continues_the_ground(tmp_path):
    pixels = np.full((4, 8, 3), (250, 240, 230), np.uint8)
    pixels[:3, 3:6] = 0  # a square that touches the border
    Image.fromarray(pixels).save(file := tmp_path / "wide.png")
    expected = np.full((8, 8, 3), (250, 240, 230))
    expected[2:5, 3:6] = 0
    assert np.array_equal(decode(file, 8, 3, "fill"), expected)
    ImageOps.expand(Image.new("L", (62, 14), 200), 1, 100).save(file)
    is_picture = decode(file, 64, 1, "halfway")[:, 32, 0] > 150
    assert is_picture.nonzero()[0].tolist() == [*range(18, 46)]  # 14 of 16 rows, in half the square
