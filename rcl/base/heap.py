"""Steer glibc's allocator, in a process that runs jobs. Without glibc this does nothing."""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
LARGEST_HEAP_BLOCK = 32 * 2**20  # glibc allows no more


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
