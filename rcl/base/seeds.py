"""Separate random streams for each purpose, all derived from a run's seed."""

import zlib

import numpy as np


def random_stream(seed: int, purpose: str, *indices: int) -> np.random.RandomState:
    # NumPy freezes RandomState's output across versions, which it does not promise for Generator.
    return np.random.RandomState([seed, zlib.crc32(purpose.encode()), *indices])


def derived_seed(seed: int, purpose: str, *indices: int) -> int:
    return int(random_stream(seed, purpose, *indices).randint(2**32, dtype=np.int64))
