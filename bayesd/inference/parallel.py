"""Spreads large array work over a few threads; NumPy releases the interpreter while it computes."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import joblib
import numpy as np

from bayesd.inference import costs
from bayesd.inference.effort import metered

SHARES = 4
"""How many parts large work is cut into, on any machine, and so the most threads that it uses."""
_THREAD_NAME = "share"


@cache
def cores() -> int:
    """Returns how many cores this process may use, by its affinity and its container's quota."""
    return int(joblib.cpu_count())


@contextmanager
def array_work() -> Iterator[None]:
    """Silences NumPy's floating-point warnings within it, and makes its ufunc buffer small.

    Overflow is no news here, and a broadcast operand need not be copied through a large buffer.
    """
    with np.errstate(all="ignore"):
        np.setbufsize(1024)
        yield


def in_threads[T, R](work: Callable[[T], R], parts: Sequence[T], cost: float = np.inf) -> list[R]:
    """Returns `work` of each part, in order, under `array_work` and in threads where that pays.

    `cost` is about the nanoseconds of one part. The parts must not depend on the number of cores,
    or the rounding of a result would. For the same reason their work is charged to no meter.
    """

    def quietly(part: T) -> R:
        with array_work(), metered(None):
            return work(part)

    threads = min(cores(), len(parts), SHARES)
    shared_already = threading.current_thread().name.startswith(_THREAD_NAME)
    if threads < 2 or cost < costs.WORTH_A_THREAD or shared_already:
        return [quietly(part) for part in parts]
    with ThreadPoolExecutor(threads, _THREAD_NAME) as pool:
        return list(pool.map(quietly, parts))
