"""Statistics of angles in radians, for which -π and π are one point."""

import numpy as np

from bayesd.inference.arrays import Array


def wrapped(angles: Array) -> Array:
    """Returns the same directions between -π and π."""
    return np.asarray(angles - 2 * np.pi * np.round(angles / (2 * np.pi)))


def direction(angles: Array, axis: int, weights: Array | float = 1) -> Array:
    """Returns the circular mean along an axis, between -π and π."""
    sines, cosines = ((weights * part(angles)).sum(axis) for part in (np.sin, np.cos))
    return np.asarray(np.arctan2(sines, cosines))


def unwrapped(angles: Array, axis: int) -> Array:
    """Returns the same directions within π of their circular mean along an axis."""
    centre = np.expand_dims(direction(angles, axis), axis)
    return np.asarray(angles - 2 * np.pi * np.round((angles - centre) / (2 * np.pi)))
