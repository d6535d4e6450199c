"""CIFAR-10 (Krizhevsky, 2009), from its binary records or its Python pickles."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcl.data.download import Archive, install
from rcl.data.image_set import ImageSet, Rows
from rcl.data.location import find_data_root
from rcl.data.long_tail import long_tailed_stream
from rcl.data.stream import Stream
from rcl.errors import UserError

ARCHIVE = Archive(
    url="https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    md5="c32a1d4ab5d03f1284b67883e8d87530",
    folder="cifar-10-batches-bin",
)
PICKLE_FOLDER = "cifar-10-batches-py"
BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
BATCH_IMAGES = 10_000
IMAGE_BYTES = 3 * 32 * 32
CLASS_NAMES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)

Records = tuple[NDArray[np.uint8], Rows]


def cifar10_lt(
    *,
    imbalance_ratio: float = 0.01,
    order: str = "ordered",
    head_size: int = 5000,
    split: str = "test",
    seed: int = 0,
    data_root: str | Path | None = None,
) -> Stream:
    return long_tailed_stream(
        "cifar10_lt",
        read_cifar10(find_data_root(data_root)),
        tasks=5,
        head_size=head_size,
        imbalance_ratio=imbalance_ratio,
        order=order,
        split=split,
        seed=seed,
    )


def read_cifar10(root: Path) -> ImageSet:
    files = batch_files(root)
    images = np.empty((len(files), BATCH_IMAGES, 32, 32, 3), dtype=np.uint8)
    classes = np.empty((len(files), BATCH_IMAGES), dtype=np.int64)
    for index, file in enumerate(files):
        pixels, classes[index] = read_batch(file)
        images[index] = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return ImageSet(
        class_names=CLASS_NAMES,
        images=images.reshape(-1, 32, 32, 3),
        classes=classes.flatten(),
        is_test=np.repeat([name == "test_batch" for name in BATCHES], BATCH_IMAGES),
        mean=(0.4914, 0.4822, 0.4465),
        std=(0.2470, 0.2435, 0.2615),
        sources=tuple(files),
    )


def batch_files(root: Path) -> list[Path]:
    """The files of the more complete format under `root`, which may be that format's folder."""
    if root.name in (ARCHIVE.folder, PICKLE_FOLDER):
        root = root.parent
    binary = [root / ARCHIVE.folder / f"{name}.bin" for name in BATCHES]
    pickled = [root / PICKLE_FOLDER / name for name in BATCHES]
    present = [files for files in (binary, pickled) if files[0].parent.exists()]
    if not present:
        install(ARCHIVE, root)
    return max(present, key=lambda files: sum(map(Path.exists, files)), default=binary)


def read_batch(file: Path) -> Records:
    try:
        pixels, classes = read_binary(file) if file.suffix == ".bin" else read_pickle(file)
        if pixels.shape != (BATCH_IMAGES, IMAGE_BYTES) or classes.shape != (BATCH_IMAGES,):
            raise ValueError(f"it does not hold {BATCH_IMAGES:,} images")
        if pixels.dtype != np.uint8 or not np.isin(classes, range(len(CLASS_NAMES))).all():
            raise ValueError("its pixels or labels are not CIFAR-10's")
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(
            f"Cannot read {file}: {cause}.\n"
            f"Restore it, or delete {file.parent.name} from data_root to download the set again."
        ) from error
    return pixels, classes


def read_binary(file: Path) -> Records:
    size, expected = file.stat().st_size, BATCH_IMAGES * (1 + IMAGE_BYTES)
    if size != expected:
        fault = "cut short" if size < expected else "too long"
        raise ValueError(f"it is {fault}, with {size:,} bytes instead of {expected:,}")
    records = np.fromfile(file, dtype=np.uint8).reshape(BATCH_IMAGES, -1)
    return records[:, 1:], records[:, 0].astype(np.int64)


def read_pickle(file: Path) -> Records:
    with file.open("rb") as opened:
        loaded = ArrayUnpickler(opened, encoding="latin1").load()
    # A batch that was loaded and saved again under Python 3 has bytes for keys.
    batch = {key.decode() if isinstance(key, bytes) else key: loaded[key] for key in loaded}
    return np.asarray(batch["data"]), np.asarray(batch["labels"], dtype=np.int64)


class ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain data, and runs nothing else."""

    ALLOWED = (
        ("_codecs", "encode"),
        ("numpy", "dtype"),
        ("numpy", "ndarray"),
        ("numpy._core.multiarray", "_reconstruct"),
        ("numpy._core.numeric", "_frombuffer"),
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only data is read")
        return super().find_class(module, name)
