"""Climbs to a non-smooth optimum, such as a lasso's, on which Newton's method cannot land."""

from dataclasses import replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.optimise.newton import Density, Mode, climb, probed, within

_OFFSETS = np.geomspace(1e-7, 30, 24)
_ZOOMS = 8
_MOST_ROUNDS = 60
_DIRECTIONS = 200
_SETTLED = 1e-8


def maximise(density: Density, start: Mode) -> tuple[Mode, Array] | None:
    """Returns the highest point near a start, and the coordinates in which it is not smooth.

    The mode has a diagonal factor. Returns None if the density does not fall along every axis.

    It takes turns at: a line search in each coordinate, which lands where that has no derivative;
    Newton's method in the smooth coordinates; and many random directions at once, for non-smooth
    ridges that no coordinate runs along.
    """
    measured = probed(density, replace(start, settled=False))
    if not measured.settled:
        return None
    point, widths, height = start.point, np.diag(measured.factor), start.log_density
    rng = np.random.default_rng(0)
    for _ in range(_MOST_ROUNDS):
        for axis in np.diag(widths):
            point = _best_on_lines(density, point, axis[None])
        if (free := ~_is_non_smooth(density, point, widths)).any():
            point = _newton(density, point, free, widths)
        point = _best_on_lines(density, point, widths * rng.normal(size=(_DIRECTIONS, len(point))))
        before, height = height, density(point[None])[0]
        if height - before < _SETTLED:
            break
    return Mode(point, measured.factor, height, True), _is_non_smooth(density, point, widths)


def _best_on_lines(density: Density, point: Array, directions: Array) -> Array:
    offsets = np.r_[-_OFFSETS[::-1], 0, _OFFSETS]
    heights = density((point + offsets[:, None, None] * directions).reshape(-1, len(point)))
    direction = directions[heights.argmax() % len(directions)]
    best = heights.argmax() // len(directions)
    for _ in range(_ZOOMS):
        low, middle, high = offsets[np.clip([best - 1, best, best + 1], 0, len(offsets) - 1)]
        offsets = np.r_[np.linspace(low, middle, 9)[:-1], np.linspace(middle, high, 9)]
        best = density(point + offsets[:, None] * direction).argmax()
    return np.asarray(point + offsets[best] * direction)


def _is_non_smooth(density: Density, point: Array, widths: Array) -> Array:
    """For each coordinate: whether the density falls linearly from a point, not quadratically.

    A tenth as far away, it has then fallen a tenth as much, and not a hundredth.
    """
    steps = np.array([1e-3, -1e-3, 1e-4, -1e-4])[:, None, None] * np.diag(widths)
    falls = density(point[None]) - density((point + steps).reshape(-1, len(point)))
    far, near = falls.reshape(2, 2, -1).sum(axis=1)
    return np.asarray(np.isfinite(far) & (far > 1e-6) & (near > 0.03 * far))


def _newton(density: Density, point: Array, free: Array, widths: Array) -> Array:
    found = climb(within(density, point, free), point[None, free], np.diag(widths[free]), 1e-6)
    moved = point.copy()
    moved[free] = found[0].point if found else point[free]
    return moved
