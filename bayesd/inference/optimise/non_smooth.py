"""Climbs to a peak that is a kink, such as a lasso's, on which Newton's method cannot land."""

from dataclasses import replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.optimise.newton import Density, Mode, climb, probed, within

_OFFSETS = np.geomspace(1e-7, 30, 24)
_ZOOMS = 8
_MOST_ROUNDS = 60
_DIRECTIONS = 200
_SETTLED = 1e-8


def summit(density: Density, start: Mode) -> tuple[Mode, Array] | None:
    """The highest point, with a diagonal factor, and which coordinates are on a kink there.

    By turns: each coordinate alone, which lands on its kinks; Newton's method in those that are
    off them; and many directions at once, for kinks that no coordinate runs along.
    """
    measured = probed(density, replace(start, settled=False))
    if not measured.settled:
        return None
    point, widths, height = start.point, np.diag(measured.factor), start.log_density
    rng = np.random.default_rng(0)
    for _ in range(_MOST_ROUNDS):
        for axis in np.diag(widths):
            point = _best_on_lines(density, point, axis[None])
        if (free := ~_kinked(density, point, widths)).any():
            point = _newton(density, point, free, widths)
        point = _best_on_lines(density, point, widths * rng.normal(size=(_DIRECTIONS, len(point))))
        before, height = height, density(point[None])[0]
        if height - before < _SETTLED:
            break
    return Mode(point, measured.factor, height, True), _kinked(density, point, widths)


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


def _kinked(density: Density, point: Array, widths: Array) -> Array:
    """A tenth as far from a kink, the density has fallen a tenth as much; else a hundredth."""
    steps = np.array([1e-3, -1e-3, 1e-4, -1e-4])[:, None, None] * np.diag(widths)
    falls = density(point[None]) - density((point + steps).reshape(-1, len(point)))
    far, near = falls.reshape(2, 2, -1).sum(axis=1)
    return np.asarray(np.isfinite(far) & (far > 1e-6) & (near > 0.03 * far))


def _newton(density: Density, point: Array, free: Array, widths: Array) -> Array:
    found = climb(within(density, point, free), point[None, free], np.diag(widths[free]), 1e-6)
    moved = point.copy()
    moved[free] = found[0].point if found else point[free]
    return moved
