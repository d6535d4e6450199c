"""Small image files whose colour tells their class, and tables of them."""

import csv
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 8
TINY = (f"dataset.image_size={SIDE}", "backbone=convnet", "backbone.width=8", "threads=1")


def pixels_of(name, number):
    colour = np.random.RandomState(zlib.crc32(name.encode())).randint(30, 225, 3)
    noise = np.random.RandomState(number).randint(-25, 25, (SIDE, SIDE, 3))
    return (colour + noise).astype(np.uint8)


def write_picture(file, name, number):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels_of(name, number)).save(file)


def write_classes(root, counts, first=0):
    """A folder for each class. Returns each file's path from `root`, with its class."""
    rows = []
    for name, count in counts.items():
        for number in range(first, first + count):
            write_picture(Path(root, name, f"{number}.png"), name, number)
            rows.append((f"{name}/{number}.png", name))
    return rows


def write_table(file, *rows):
    with Path(file).open("w", newline="", encoding="utf-8") as opened:
        csv.writer(opened).writerows(rows)
    return Path(file)


def splits_by_file(stream):
    return {origin.file: origin.split for origin in stream.provenance.origins.values()}


def task_classes(stream):
    return [task["classes"] for task in stream.outline()["tasks"]]


def write_dicom(file, values, kind="MONOCHROME2", bits=12, **tags):
    from pydicom import Dataset
    from pydicom.uid import SecondaryCaptureImageStorage

    scan = Dataset()
    scan.set_pixel_data(values, kind, bits)
    scan.SOPClassUID = SecondaryCaptureImageStorage
    scan.update(tags)
    file.parent.mkdir(exist_ok=True)
    scan.save_as(file, enforce_file_format=True)
    return file


def photograph(number, size=(48, 48)):
    """Smooth, as real pictures are."""
    coarse = np.random.RandomState(number).randint(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)
