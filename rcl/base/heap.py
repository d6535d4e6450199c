"""Steer Python's garbage collector and, where there is one, glibc's allocator."""

import atexit
import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
OBJECTS_PER_COLLECTION = 1_000_000
LARGEST_HEAP_BLOCK = 32 * 2**20  # glibc allows no more


@contextmanager
def rare_collections() -> Iterator[None]:
    """Or a short command spends its time searching torch's objects for cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # which spares the exit its own collections
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def keep_freed_memory() -> None:
    """Or each step hands its activations back to the system, and the next faults them in again."""
    if libc := glibc():
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def release_freed_memory() -> None:
    """Or the next job's data lands on top of what the last one left."""
    gc.collect()  # a learner and its strategy refer to each other
    trim_heap()


def trim_heap() -> None:
    """Large tensors are mapped beside the heap, so they cannot use what is free in it."""
    if libc := glibc():
        libc.malloc_trim(0)


def glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
