"""Correlations between the rows of an array of draws."""

import numpy as np

from bayesd.inference.arrays import Array

_BLOCK = 512


def standardised(draws: Array) -> Array:
    """Returns the rows centred and of unit length, or NaN where one is constant.

    Their dot products are their correlations.
    """
    with np.errstate(all="ignore"):
        centred = draws - draws.mean(axis=1, keepdims=True)
        length = np.sqrt(np.vecdot(centred, centred))
        return np.asarray(centred / np.where(np.ptp(draws, axis=1) > 0, length, np.nan)[:, None])


def strongest_pairs(draws: Array, count: int) -> list[tuple[int, int, float]]:
    """Returns up to `count` pairs of rows as (i, j, correlation), the strongest first.

    The full matrix is never held.
    """
    unit = standardised(draws)
    unit[~np.isfinite(unit).all(axis=1)] = 0
    coarse = unit.astype(np.float32)
    pairs = []
    for start in range(0, len(unit), _BLOCK):
        strength = np.triu(np.abs(coarse[start : start + _BLOCK] @ coarse[start:].T), 1)
        top = np.argpartition(strength, -min(count, strength.size), axis=None)[-count:]
        rows, columns = np.unravel_index(top[strength.flat[top] > 0], strength.shape)
        pairs += [(int(i), int(j)) for i, j in zip(start + rows, start + columns, strict=True)]
    found = [(i, j, float(np.clip(unit[i] @ unit[j], -1, 1))) for i, j in pairs]
    return sorted(found, key=lambda pair: -abs(pair[2]))[:count]
