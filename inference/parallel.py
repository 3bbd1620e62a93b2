"""Spreads large array work over a few threads; NumPy releases the interpreter while it computes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

SHARES = 4
"""How many parts large work is cut into, on any machine, and so the most threads that it uses."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](work: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    """The parts must not depend on the number of cores, or the rounding of a result would."""

    def quietly(part: T) -> R:
        with np.errstate(all="ignore"):
            return work(part)

    threads = min(cores(), len(parts), SHARES)
    if threads < 2:
        return [quietly(part) for part in parts]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(quietly, parts))
