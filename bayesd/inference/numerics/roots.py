"""Solves many equations in one unknown at once, at any scale."""

from collections.abc import Callable

import numpy as np

from bayesd.inference.arrays import Array

# Every other bisection halves the count of floats that are left, which starts below 2^64.
_MOST_STEPS = 400
_SIGN = np.int64(-(2**63))


def first_crossing(
    excess: Callable[[Array, Array], tuple[Array, Array]],
    low: Array,
    high: Array,
    start: Array,
    tolerance: Array,
    *,
    whole: bool,
) -> Array:
    """Returns the least x in each (low, high] at which an increasing function reaches zero.

    `excess(at, x)` gives the values and slopes of the functions at those places. The ends may be
    infinite, and a start NaN. With `whole`, x is a whole number, and is exact. Newton's steps are
    taken while they gain quickly, and otherwise the range is bisected.
    """
    found, at = high.copy(), np.arange(len(high))
    x = np.clip(np.ceil(start) if whole else start, low + whole, high)
    x = np.where(np.isfinite(x), x, _middle(low, high, whole=whole, by_value=True))
    origin, before = x, np.full(len(x), np.inf)
    for turn in range(_MOST_STEPS):
        gap, slope = excess(at, x)
        is_past = np.where(np.isnan(gap), x > origin[at], gap >= 0)  # Only overflow gives NaN.
        low, high = np.where(is_past, low, x), np.where(is_past, x, high)
        step = -gap / slope
        middle = _middle(low, high, whole=whole, by_value=bool(turn % 2))
        is_near = np.abs(gap) < (0 if whole else tolerance[at])
        found[at] = np.where(is_near, x, high)
        tried = np.clip(np.ceil(x + step), low + 1, high - 1) if whole else x + step
        gains = (np.abs(gap) < before / 2) | (whole & (np.abs(step) < 2) & (turn % 8 < 7))
        gains &= (low < tried) & (tried < high)
        going = ~is_near & (low < middle) & (middle < high)
        if not going.any():
            break
        x, before = (
            np.where(gains, tried, middle)[going],
            np.where(gains, np.abs(gap), np.inf)[going],
        )
        at, low, high = at[going], low[going], high[going]
    return found


def _middle(low: Array, high: Array, *, whole: bool, by_value: bool) -> Array:
    """Halfway by value, where that is finite and asked for, and else in the order of floats."""
    first, last = _ordered(low.view(np.int64)), _ordered(high.view(np.int64))
    middle = _ordered((first >> 1) + (last >> 1) + (first & last & 1)).view(float)
    if by_value:
        middle = np.where(np.isfinite(high - low), low + (high - low) / 2, middle)
    return np.clip(np.floor(middle), low + 1, high - 1) if whole else middle


def _ordered(bits: Array) -> Array:
    """Turns the bits of floats into integers of the same order, and back."""
    return np.where(bits < 0, _SIGN - bits, bits)
