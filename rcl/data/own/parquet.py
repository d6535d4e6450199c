"""Parquet tables. Images that lie inside one are unpacked into the cache, as files."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from rcl.base.errors import UserError, first_line
from rcl.base.files import DIGEST_DIGITS, file_digest, make_folder
from rcl.data.split_names import SPLIT_NAMES

TABLES_FOLDER = "tables"  # under cache_root
ROWS_AT_A_TIME = 256
EMBEDDED = "(embedded image {})"
SHARD = re.compile(r"([a-z]+)-\d{5}")  # as the Hugging Face hub names a split's files


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    try:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise UserError(f"{file} needs rcl's parquet extra: pip install pyarrow") from None
    try:
        with ParquetFile(file) as table:
            yield table
    except ArrowException as error:
        raise UserError(f"Cannot read {file} as a table: {first_line(error)}.") from error


def parquet_rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    """The header as line 0, and then each row as a CSV file would have it."""
    with opened(file) as table:
        header, names = table.schema_arrow.names, class_names_in(table.schema_arrow.metadata or {})
        shard = SHARD.match(file.name)
        split = [shard[1]] if shard and shard[1] in SPLIT_NAMES and "split" not in header else []
        yield 0, [*header, *["split"] * len(split)]
        rows = (row for batch in table.iter_batches(ROWS_AT_A_TIME) for row in batch.to_pylist())
        for line, row in enumerate(rows, start=1):
            yield line, [*(text_of(row[key], line, names.get(key)) for key in header), *split]


def class_names_in(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """By column. A Hugging Face data set stores its classes as numbers."""
    described = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    names = {}
    for column, feature in described.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            names[column] = inner["names"]
    return names


def text_of(value: Any, line: int, names: list[str] | None) -> str:
    if content_of(value):
        return EMBEDDED.format(line)
    if isinstance(value, dict) and "bytes" in value:
        value = value.get("path")
    if isinstance(value, list):
        return json.dumps([text_of(part, line, names) for part in value], ensure_ascii=False)
    if names and isinstance(value, int):
        return names[value] if 0 <= value < len(names) else ""
    return "" if value is None or value != value else str(value)


def content_of(value: Any) -> bytes | None:
    content = value.get("bytes") if isinstance(value, dict) else value
    return content if isinstance(content, bytes) else None


def unpacked_folder(file: Path, cache_root: Path) -> Path:
    place = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:10]
    return cache_root.absolute() / TABLES_FOLDER / f"{file.stem[:50]}-{place}"


def unpack(file: Path, column: int, folder: Path) -> dict[str, str]:
    """Each embedded image's file, by its cell. Those that have left the table are deleted."""
    files = {}
    make_folder(folder)
    with opened(file) as table, FileLock(folder / ".lock"):
        batches = table.iter_batches(ROWS_AT_A_TIME, columns=[table.schema_arrow.names[column]])
        values = (value for batch in batches for value in batch.column(0).to_pylist())
        for line, content in enumerate(map(content_of, values), start=1):
            if content:
                digest = hashlib.sha256(content).hexdigest()[:DIGEST_DIGITS]
                image = folder / f"row{line}-{digest}"
                if not image.is_file() or file_digest(image) != digest:
                    image.write_bytes(content)
                files[EMBEDDED.format(line)] = image.name
        for name in {image.name for image in folder.glob("row*")} - {*files.values()}:
            (folder / name).unlink()
    return files


def erase_unpacked(cache_root: Path, digests: Collection[str]) -> None:
    for image in cache_root.glob(f"{TABLES_FOLDER}/*/row*"):
        if image.name.partition("-")[2] in digests:
            image.unlink()
