"""Compiles a function with numba when its module is imported, or loads it from numba's cache."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
# numba watches only a function's own file, and names its cache by its qualified name.
_LANES_VERSION = zlib.crc32(Path(__file__).with_name("lanes.py").read_bytes())

# The types of arguments. One that is only read may be a read-only array.
FLOATS, MATRIX = (types.Array(types.float64, rank, "C", readonly=True) for rank in (1, 2))
INTEGERS = types.Array(types.int64, 1, "C", readonly=True)
FLOATS_OUT, MATRIX_OUT = (types.Array(types.float64, rank, "C") for rank in (1, 2))
FLOAT, INTEGER, BOOLEAN = types.float64, types.int64, types.boolean
GENERATOR = numba.typeof(np.random.default_rng())


def compiled[F: Callable[..., Any]](*argument_types: Any) -> Callable[[F], F]:
    """Returns a decorator that compiles a function at once for these argument types."""

    def decorate(function: F) -> F:
        function.__qualname__ += f"_{_LANES_VERSION:08x}"
        return numba.njit(argument_types, cache=True, **_OPTIONS)(function)  # type: ignore[no-any-return]

    return decorate


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Marks a function to be inlined into the compiled functions that call it.

    It must be in the same file as they are, or in `lanes`, or their cache goes stale.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)  # type: ignore[no-any-return]
