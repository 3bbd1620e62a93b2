"""Tunes glibc's allocator for many short-lived arrays, and a few huge ones. Others are let be."""

import ctypes
import gc
import os
import platform

import psutil

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_SLACK_BYTES = 32 * 2**20


def keep_freed_memory() -> None:
    """By default each array over 128 kB is mapped afresh, and faulted in page by page.

    One arena for all threads also keeps the API from holding a heap for each of them.
    """
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, 8 * 2**20)
        _GLIBC.mallopt(_TRIM_THRESHOLD, _SLACK_BYTES)
        _GLIBC.mallopt(_ARENA_MAX, 1)
        # So that `Trimmer` reaches Arrow's memory too.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


class Trimmer:
    """Gives back what a large request has freed, which one block in use above it would keep."""

    def __init__(self, *, while_busy: bool = False) -> None:
        """If it is called `while_busy`, memory still in use may be free at the next call."""
        self._step = _SLACK_BYTES / 8 if while_busy else float("inf")
        self._least = float("inf")

    def __call__(self) -> None:
        if _GLIBC:
            self._least = min(self._least, resident := _resident_bytes())
            if resident > self._least + _SLACK_BYTES:
                gc.collect()
                _GLIBC.malloc_trim(0)
                self._least = min(_resident_bytes(), self._least + self._step)


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)
