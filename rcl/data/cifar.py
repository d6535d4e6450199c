"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), from their binary records or their Python pickles."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcl.base.errors import UserError
from rcl.data.download import Archive, install
from rcl.data.image_set import ImageSet, Rows
from rcl.data.location import find_data_root
from rcl.data.long_tail import long_tailed_stream
from rcl.data.mosaic import mosaic_stream
from rcl.data.stream import Stream

IMAGE_BYTES = 3 * 32 * 32
Records = tuple[NDArray[np.uint8], Rows]


@dataclass(frozen=True, kw_only=True)
class Cifar:
    archive: Archive  # the binary version
    pickle_folder: str
    batches: dict[str, int]  # each file's images; the last is the test set
    label_bytes: int  # before each image; the last is the class
    label_key: str
    class_names: str
    mean: tuple[float, ...]
    std: tuple[float, ...]


CIFAR10 = Cifar(
    archive=Archive(
        url="https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        md5="c32a1d4ab5d03f1284b67883e8d87530",
        folder="cifar-10-batches-bin",
    ),
    pickle_folder="cifar-10-batches-py",
    batches=dict.fromkeys([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], 10_000),
    label_bytes=1,
    label_key="labels",
    class_names="airplane automobile bird cat deer dog frog horse ship truck",
    mean=(0.4914, 0.4822, 0.4465),
    std=(0.2470, 0.2435, 0.2615),
)
CIFAR100 = Cifar(
    archive=Archive(
        url="https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        md5="03b5dce01913d631647c71ecec9e9cb8",
        folder="cifar-100-binary",
    ),
    pickle_folder="cifar-100-python",
    batches={"train": 50_000, "test": 10_000},
    label_bytes=2,
    label_key="fine_labels",
    class_names="""
        apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
        butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch
        crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo
        keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain
        mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain
        plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
        skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone
        television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
    """,
    mean=(0.5071, 0.4867, 0.4408),
    std=(0.2675, 0.2565, 0.2761),
)


def cifar10_lt(*, data_root: str | Path | None = None, **cut: Any) -> Stream:
    """Takes the settings of `long_tailed_stream`."""
    source = read_cifar(CIFAR10, find_data_root(data_root))
    cut = {"tasks": 5, "head_size": 5000} | cut
    return long_tailed_stream("cifar10_lt", source, **cut)


def cifar100_lt(*, data_root: str | Path | None = None, **cut: Any) -> Stream:
    """Takes the settings of `long_tailed_stream`."""
    source = read_cifar(CIFAR100, find_data_root(data_root))
    cut = {"tasks": 5, "head_size": 500} | cut
    return long_tailed_stream("cifar100_lt", source, **cut)


def cifar10_mosaic(
    *,
    data_root: str | Path | None = None,
    train_mosaics: int = 20_000,
    held_out_mosaics: int = 2000,
    overlap: bool = True,
    split: str = "test",
    seed: int = 0,
) -> Stream:
    """The last of the five training batches gives 5,000 of its images to validation."""
    source = read_cifar(CIFAR10, find_data_root(data_root))
    train, val, test = np.split(np.arange(len(source.classes)), [45_000, 50_000])
    pools = {"train": train, "val": val, "test": test}
    counts = {"train": train_mosaics, "val": held_out_mosaics, "test": held_out_mosaics}
    return mosaic_stream(
        "cifar10_mosaic",
        source,
        pools=pools,
        counts=counts,
        split=split,
        seed=seed,
        overlap=overlap,
    )


def read_cifar(cifar: Cifar, root: Path) -> ImageSet:
    files, counts = batch_files(cifar, root), list(cifar.batches.values())
    images = np.empty((sum(counts), 32, 32, 3), dtype=np.uint8)
    classes = np.empty(sum(counts), dtype=np.int64)
    for file, count, end in zip(files, counts, np.cumsum(counts), strict=True):
        pixels, classes[end - count : end] = read_batch(cifar, file, count)
        images[end - count : end] = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return ImageSet(
        class_names=tuple(cifar.class_names.split()),
        images=images,
        classes=classes,
        is_test=np.arange(len(classes)) >= sum(counts[:-1]),
        mean=cifar.mean,
        std=cifar.std,
        sources=tuple(files),
    )


def batch_files(cifar: Cifar, root: Path) -> list[Path]:
    """The files of the more complete format under `root`, which may be that format's folder."""
    if root.name in (cifar.archive.folder, cifar.pickle_folder):
        root = root.parent
    binary = [root / cifar.archive.folder / f"{name}.bin" for name in cifar.batches]
    pickled = [root / cifar.pickle_folder / name for name in cifar.batches]
    present = [files for files in (binary, pickled) if files[0].parent.exists()]
    if not present:
        install(cifar.archive, root)
    return max(present, key=lambda files: sum(map(Path.exists, files)), default=binary)


def read_batch(cifar: Cifar, file: Path, count: int) -> Records:
    try:
        if file.suffix == ".bin":
            pixels, classes = read_binary(file, count, cifar.label_bytes)
        else:
            pixels, classes = read_pickle(file, cifar.label_key)
        if pixels.shape != (count, IMAGE_BYTES) or classes.shape != (count,):
            raise ValueError(f"it does not hold {count:,} images")
        known = range(len(cifar.class_names.split()))
        if pixels.dtype != np.uint8 or not np.isin(classes, known).all():
            raise ValueError(f"its pixels or labels are not CIFAR-{len(known)}'s")
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(
            f"Cannot read {file}: {cause}.\n"
            f"Restore it, or delete {file.parent.name} from data_root to download the set again."
        ) from error
    return pixels, classes


def read_binary(file: Path, count: int, label_bytes: int) -> Records:
    size, expected = file.stat().st_size, count * (label_bytes + IMAGE_BYTES)
    if size != expected:
        fault = "cut short" if size < expected else "too long"
        raise ValueError(f"it is {fault}, with {size:,} bytes instead of {expected:,}")
    records = np.fromfile(file, dtype=np.uint8).reshape(count, -1)
    return records[:, label_bytes:], records[:, label_bytes - 1].astype(np.int64)


def read_pickle(file: Path, label_key: str) -> Records:
    with file.open("rb") as opened:
        loaded = ArrayUnpickler(opened, encoding="latin1").load()
    # A batch that was loaded and saved again under Python 3 has bytes for keys.
    batch = {key.decode() if isinstance(key, bytes) else key: loaded[key] for key in loaded}
    return np.asarray(batch["data"]), np.asarray(batch[label_key], dtype=np.int64)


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
