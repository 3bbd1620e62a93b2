"""Compiles a function with numba when its module is imported, or loads it from numba's cache."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}

# The types of arguments. One that is only read may be a read-only array.
FLOATS, MATRIX = (types.Array(types.float64, rank, "C", readonly=True) for rank in (1, 2))
INTEGERS = types.Array(types.int64, 1, "C", readonly=True)
FLOATS_OUT, MATRIX_OUT = (types.Array(types.float64, rank, "C") for rank in (1, 2))
FLOAT, INTEGER, BOOLEAN = types.float64, types.int64, types.boolean


def compiled[F: Callable[..., Any]](*argument_types: Any) -> Callable[[F], F]:
    """Returns a decorator that compiles a function at once for these argument types."""
    return numba.njit(argument_types, cache=True, **_OPTIONS)  # type: ignore[no-any-return]


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Marks a function to be inlined into the compiled functions that call it.

    It must be in the same file as they are, or their cache goes stale.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)  # type: ignore[no-any-return]
