"""Versioned records of plain data and arrays, which open without torch."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rcl.base.files import DamagedFileError, with_known_format

ARRAY = "__array__"


def array_file(record: Mapping[str, Any], version: int) -> bytes:
    """An npz file, in which one array holds the rest of the record as JSON."""
    arrays: dict[str, Any] = {}

    def put_aside(array: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = np.asarray(array)
        return {ARRAY: name}

    text, content = json.dumps({"format": version, **record}, default=put_aside), io.BytesIO()
    np.savez(content, record=np.frombuffer(text.encode(), np.uint8), **arrays)
    return content.getvalue()


def load_record(
    content: bytes, path: Path, version: int, convert: Callable[[Any], Any] = np.asarray
) -> dict[str, Any]:
    """The path only says where the content came from. Each array passes through `convert`."""
    try:
        with np.load(io.BytesIO(content)) as arrays:
            record = json.loads(
                arrays["record"].tobytes(),
                object_hook=lambda part: convert(arrays[part[ARRAY]]) if ARRAY in part else part,
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DamagedFileError(f"Cannot read {path}: {error}.") from error
    return with_known_format(record, path, version)
