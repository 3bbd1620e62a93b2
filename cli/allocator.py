"""Tunes the C library's allocator for many short-lived arrays."""

import ctypes
import platform

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """By default each array over 128 kB is mapped afresh, and faulted in page by page.

    One arena for all threads also keeps the API from holding a heap for each of them.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_TRIM_THRESHOLD, 32 * 2**20)
        mallopt(_ARENA_MAX, 1)
