"""Images of more than 8 bits, and DICOM's details, against answers worked out by hand."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import write_classes, write_dicom
from PIL import Image
from pydicom import Dataset
from pydicom.encaps import encapsulate, generate_frames

from rcl.base.errors import UserError
from rcl.data.images.decode import decode, read_image
from rcl.data.images.settings import Decoding
from rcl.data.own.stream import folder

SAMPLES = Path(pydicom.__file__).parent / "data/test_files"
STEPS = np.arange(64).reshape(8, 8)


def shown(file, side=8, **settings):
    return decode(file, side, 1, decoding=Decoding(**settings))[..., 0].astype(int)


def item(**tags):
    part = Dataset()
    part.update(tags)
    return part


def lookup_table(descriptor, data):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", descriptor)
    table.add_new("LUTData", "OW", data.tobytes())
    return [table]


def write_tiff(file, values, photometric=1):
    """By hand, as Pillow cannot write these."""
    kind = {"u": 1, "i": 2, "f": 3}[values.dtype.kind]
    tags = {256: 8, 257: 8, 258: 8 * values.itemsize, 259: 1, 262: photometric, 273: 8}
    tags |= {278: 8, 279: values.nbytes, 339: kind}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    start = struct.pack("<2sHI", b"II", 42, 8 + values.nbytes)
    file.write_bytes(start + values.tobytes() + struct.pack("<H", len(tags)) + entries + bytes(4))
    return file


@given(low=st.integers(0, 60_000), step=st.integers(1, 80), suffix=st.sampled_from(["png", "tif"]))
def test_a_window_or_percentiles_use_all_levels(tmp_path_factory, low, step, suffix):
    file = tmp_path_factory.getbasetemp() / f"deep.{suffix}"
    values = low + step * STEPS
    Image.fromarray(np.uint16(values)).save(file)
    assert np.array_equal(shown(file), (values / 257).round())
    assert np.array_equal(shown(file, version=1), shown(file))
    window = [low + 31.5 * step, 63 * step]
    for settings in ({"window": window}, {"percentiles": [0, 100]}):
        assert np.abs(shown(file, **settings) - 255 * STEPS / 63).max() <= 0.5
    upper = (255 * (STEPS - 31.5) / 31.5).clip(0)
    assert np.abs(shown(file, percentiles=[50, 100]) - upper).max() <= 0.501


def test_unused_contrast_is_told_with_a_window_that_uses_it(tmp_path):
    for number in range(12):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        values = np.random.RandomState(number).permutation(65 * STEPS.ravel()).reshape(8, 8)
        Image.fromarray(np.uint16(values)).save(tmp_path / "ab"[number % 2] / f"{number}.png")
    (warning,) = folder(path=tmp_path, image_size=8, window=[32768, 65535]).warnings
    assert "from 0 to 4095 get at most 17 of 256 grey levels (12 images" in warning
    assert "dataset.window=[2047.5,4095]" in warning
    stream = folder(path=tmp_path, image_size=8, window=[2047.5, 4095])
    assert (stream.warnings, len(stream.train.pixels.unique())) == ((), 64)
    assert stream.provenance.decoding.saved() == {"version": 3, "window": [2047.5, 4095]}


def test_images_that_decode_alike_are_blamed_on_the_contrast(tmp_path):
    for number in range(12):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        values = np.uint16(7600 + 150 * (number % 2) + number + STEPS // 4)
        Image.fromarray(values).save(tmp_path / "ab"[number % 2] / f"{number}.png")
    with pytest.raises(UserError, match=r"test split is empty.*\n.*dataset.window="):
        folder(path=tmp_path, image_size=8, window=[32768, 65535])


def test_a_setting_without_a_deep_image_or_without_sense_is_told(tmp_path):
    write_classes(tmp_path, {"a": 5, "b": 5})
    (warning,) = folder(path=tmp_path, image_size=8, percentiles=[1, 99]).warnings
    assert "dataset.percentiles has no effect" in warning
    for settings in ({"window": [40, 0]}, {"window": 40}, {"percentiles": [99, 1]}):
        with pytest.raises(UserError, match=f"dataset.{next(iter(settings))}="):
            folder(path=tmp_path, **settings)


def test_dim_16_bit_colours_are_noticed(tmp_path):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    for top, traits in ((4095, ("dark_colours",)), (65535, ())):
        header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
        pixels = b"IDAT" + zlib.compress(struct.pack(">B3H", 0, top, 0, 0))
        content = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))
        (tmp_path / "a.png").write_bytes(content)
        assert read_image(tmp_path / "a.png", 8, 3, "stretch", Decoding())[1].traits == traits


@pytest.mark.parametrize(
    ("values", "photometric", "settings", "expected"),
    [
        (np.int16(STEPS * 1028 - 32768), 1, {}, 4 * STEPS),
        (np.int16(STEPS * 1028 - 32768), 1, {"version": 1}, (4 * STEPS - 127.502).clip(0).round()),
        (np.int8(STEPS * 4 - 128), 1, {}, 4 * STEPS),
        (np.uint16(STEPS * 1028), 0, {}, 255 - 4 * STEPS),
        (np.uint16(STEPS * 1028), 0, {"version": 1}, 4 * STEPS),
        (np.uint32(STEPS * 2**26), 1, {"window": [255 * 2**23, 255 * 2**24]}, 4 * STEPS),
        (np.float32(np.where(STEPS, STEPS, np.nan)), 1, {"window": [31.875, 63.75]}, 4 * STEPS),
    ],
)
def test_a_tiffs_samples_mean_what_its_tags_say(tmp_path, values, photometric, settings, expected):
    file = write_tiff(tmp_path / "a.tif", values, photometric)
    assert np.array_equal(shown(file, **settings), expected)


WINDOW = {"WindowCenter": 128, "WindowWidth": 256}  # which shows 0 to 255 as they are
RESCALED = item(PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=-100)])
ENHANCED = {
    "SharedFunctionalGroupsSequence": [RESCALED],
    "PerFrameFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**WINDOW)])],
}
LONG_TABLE = lookup_table([1024, 0, 8], np.uint16(np.arange(1024) // 4))
PACKED_TABLE = lookup_table([64, 10, 8], np.uint8(4 * STEPS))
SIGNED_TABLE = lookup_table([64, 2**16 - 32, 16], np.uint16(1028 * STEPS))
INVERSE = WINDOW | {"PresentationLUTShape": "INVERSE"}
EMPTY = dict.fromkeys(["RescaleSlope", "RescaleIntercept", "VOILUTFunction", "NumberOfFrames"], "")


@pytest.mark.parametrize(
    ("stored", "tags", "expected"),
    [
        (np.uint16(2 * STEPS + 50), ENHANCED, 4 * STEPS),
        (np.uint16(16 * STEPS), {"VOILUTSequence": LONG_TABLE}, 4 * STEPS),
        (np.uint16(STEPS + 10), {"VOILUTSequence": PACKED_TABLE}, 4 * STEPS),
        (np.int16(STEPS - 32), {"VOILUTSequence": SIGNED_TABLE}, 4 * STEPS),
        (np.uint16(STEPS + 10), {"ModalityLUTSequence": PACKED_TABLE} | WINDOW, 4 * STEPS),
        (np.uint16(STEPS), INVERSE, 255 - STEPS),
        (np.uint16(STEPS), INVERSE | {"kind": "MONOCHROME1"}, 255 - STEPS),
        (np.uint16(STEPS), WINDOW | EMPTY | {"VOILUTSequence": [item()]}, STEPS),
        (np.uint16(STEPS + 7), WINDOW | {"RescaleIntercept": -7}, STEPS),
        (np.uint8(STEPS), {"bits": 8, "WindowCenter": 0, "WindowWidth": 0}, STEPS),
        (np.uint8(STEPS), {"bits": 8, "WindowCenter": "", "WindowWidth": ""}, STEPS),
    ],
)
def test_dicom_follows_the_standard(tmp_path, stored, tags, expected):
    assert np.array_equal(shown(write_dicom(tmp_path / "a.dcm", stored, **tags)), expected)


def test_an_old_model_keeps_its_reading_of_dicom(tmp_path):
    file = write_dicom(tmp_path / "a.dcm", np.uint16(65 * STEPS), **ENHANCED)
    assert np.array_equal(shown(file, version=1), (255 * STEPS / 63).round())
    assert Decoding(**Decoding().saved()) == Decoding()


def test_padding_is_black_and_no_part_of_the_contrast(tmp_path):
    stored = np.int16(np.where(STEPS < 12, -2000 + STEPS, STEPS))
    scan = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", stored, "MONOCHROME1"))
    scan.add_new("PixelPaddingValue", "SS", -2000)
    scan.add_new("PixelPaddingRangeLimit", "SS", -1989)
    scan.save_as(tmp_path / "a.dcm")
    expected = np.where(STEPS < 12, 0, 255 - 5 * (STEPS - 12))
    assert np.array_equal(shown(tmp_path / "a.dcm", percentiles=[0, 100]), expected)


def test_a_real_ct_is_windowed_in_hounsfield_units():
    file = SAMPLES / "CT_small.dcm"
    assert read_image(file, 128, 1, "stretch", Decoding())[1].unused_contrast == (9, -896, 1167)
    units = pydicom.dcmread(file).pixel_array - 1024
    expected = ((units + 160) / 400).clip(0, 1) * 255
    assert np.abs(shown(file, 128, window=[40, 400]) - expected).max() <= 0.5


@pytest.mark.parametrize(
    ("compressed", "plain", "side"),
    [
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm", 64),
        ("MR_small_jp2klossless.dcm", "MR_small.dcm", 64),
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm", 100),  # JPEG Lossless
    ],
)
def test_lossless_compression_changes_no_pixel(compressed, plain, side):
    assert np.array_equal(*(decode(SAMPLES / name, side, 3) for name in (compressed, plain)))


def test_a_file_that_aborts_gdcm_is_only_unreadable(tmp_path):
    scan = pydicom.dcmread(SAMPLES / "SC_rgb_jpeg_gdcm.dcm")
    frame = bytearray(next(generate_frames(scan.PixelData, number_of_frames=1)))
    frame[2] = 0  # within the first marker
    scan.PixelData = encapsulate([bytes(frame)])
    scan.save_as(tmp_path / "a.dcm")
    with pytest.raises(ValueError, match="pixels are damaged"):
        decode(tmp_path / "a.dcm", 8, 3)
    assert decode(SAMPLES / "SC_rgb_jpeg_gdcm.dcm", 8, 3).any()


def test_reports_and_directories_are_passed_over_and_a_cut_image_is_not(tmp_path):
    write_classes(tmp_path, {"a": 5, "b": 5})
    clean = folder(path=tmp_path, image_size=8)
    for name in ("test-SR.dcm", "rtstruct.dcm", "rtplan.dcm", "dicomdirtests/DICOMDIR-implicit"):
        shutil.copy(SAMPLES / name, tmp_path / "a")
    shutil.copy(SAMPLES / "reportsi.dcm", tmp_path)
    stream = folder(path=tmp_path, image_size=8)
    assert stream.hash == clean.hash
    assert sum("with no picture (5 files" in line for line in stream.messages) == 1
    (tmp_path / "a/cut.dcm").write_bytes((SAMPLES / "CT_small.dcm").read_bytes()[:1000])
    with pytest.raises(UserError, match=r"1 image: .*cut\.dcm"):
        folder(path=tmp_path, image_size=8)


@pytest.mark.parametrize("kind", [np.uint16, np.float32, "dicom"])
def test_the_training_images_alone_set_one_contrast_for_all(tmp_path, kind):
    starts = {"train/a/1": 1000, "train/b/2": 1051, "test/a/3": 1020, "test/b/4": 4000}
    for name, start in starts.items():
        (tmp_path / name).parent.mkdir(parents=True)
        values = start + 51 * (np.random.RandomState(start).rand(8, 8) < 0.5)
        if kind == "dicom":
            write_dicom(tmp_path / f"{name}.dcm", np.uint16(values))
        else:
            Image.fromarray(kind(values)).save(tmp_path / f"{name}.tif")
    stream = folder(path=tmp_path, image_size=8, channels=1)
    assert stream.provenance.decoding.value_range == (1000, 1102)
    assert stream.train.pixels.unique().tolist() == [0, 128, 255]
    assert stream.scored["default"].pixels.unique().tolist() == [50, 178, 255]


def test_a_files_own_window_wins_over_the_training_range(tmp_path):
    file = write_dicom(tmp_path / "a.dcm", np.uint16(STEPS), WindowCenter=32, WindowWidth=64)
    assert np.array_equal(shown(file, value_range=(0, 4000)), shown(file))
