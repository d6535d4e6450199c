"""Versioned files of tensors, arrays and plain data. The torch ones are verified when read."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rcl.base.errors import is_out_of_memory
from rcl.base.files import DamagedFileError, atomic_write, with_known_format
from rcl.base.outputs import SEAL_BYTES, write_sealed
from rcl.base.state import moved


def save_tensors(
    record: Mapping[str, Any], path: Path, version: int, *, keep_old_as: Path | None = None
) -> None:
    atomic_write(path, tensor_file(record, version), keep_old_as=keep_old_as)


def tensor_file(record: Mapping[str, Any], version: int) -> bytes:
    content = io.BytesIO()
    torch.save(moved({"format": version, **record}, torch.device("cpu")), content)
    return content.getvalue()


def save_sealed(record: Mapping[str, Any], file: Path, version: int, maker: str) -> None:
    # A zip file ends in the length of its comment, which the seal becomes.
    write_sealed(file, tensor_file(record, version)[:-2] + SEAL_BYTES.to_bytes(2, "little"), maker)


def save_arrays(arrays: Mapping[str, Any], path: Path, version: int) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, format=version, **arrays)
    atomic_write(path, content.getvalue())


def load_arrays(path: Path, version: int) -> dict[str, Any]:
    try:
        with np.load(path) as archive:
            arrays = {**archive, "format": int(archive["format"])}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFileError(f"Cannot read {path}: {error}.") from error
    return with_known_format(arrays, path, version)


def load_tensors(path: Path, version: int, content: bytes | None = None) -> dict[str, Any]:
    """With a `content`, the path only says where that came from."""

    def source() -> Path | io.BytesIO:
        return path if content is None else io.BytesIO(content)

    try:
        with zipfile.ZipFile(source()) as archive:  # torch.load ignores the checksums that it wrote
            if archive.testzip():
                raise zipfile.BadZipFile("its checksum is wrong")
        record = torch.load(source(), map_location="cpu", weights_only=True)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # damage surfaces as many kinds of error
        if is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        raise DamagedFileError(f"Cannot read {path}: {cause}.") from error
    return with_known_format(record, path, version)
