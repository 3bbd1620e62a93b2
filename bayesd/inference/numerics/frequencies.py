"""A quadrature of the frequencies in one or two dimensions, for isotropic spectral densities.

A stationary kernel is the integral of its spectral density times `cos(w . r)`. Even steps in `w`
would make it periodic, and a long length scale would need them to be tiny throughout. These steps
are even at high frequencies and shrink geometrically toward zero, so ten times the length scale
costs only a few more of them.
"""

import math

import numpy as np

from bayesd.inference.arrays import Array

# A wave's nearest alias lies this many of its radians beyond the greatest distance.
_ROOM = 10
# The steps stop shrinking at this frequency, times the longest length scale.
_FINEST = 1.5
# A ring has this many directions, and more by the radians that a wave turns across the span.
_LEAST_DIRECTIONS, _DIRECTIONS_PER_RADIAN = 2.5, 0.37
_GOLDEN = (math.sqrt(5) - 1) / 2


def quadrature(
    dimension: int, span: float, longest: float, top: float, most: int
) -> tuple[Array, Array]:
    """Returns frequencies as (count, dimension) by rising norm, and the volume of each.

    Each stands for its opposite too. They serve distances up to `span` and length scales up to
    `longest`, and reach just past the frequency `top` unless that takes more than `most`.
    """
    finest = _FINEST / longest

    def steps_to(norm: Array | float) -> Array:
        return np.asarray(span * norm + _ROOM * np.arcsinh(norm / finest)) / (2 * np.pi)

    def step_at(norm: Array) -> Array:
        return np.asarray(2 * np.pi / (span + _ROOM / np.hypot(norm, finest)))

    middles = np.arange(min(math.ceil(steps_to(top) + 0.5), most)) + 0.5
    norms = np.zeros(len(middles))
    for _ in range(40):  # Newton's method, which climbs a concave function from below.
        norms += (middles - steps_to(norms)) * step_at(norms)
    if dimension == 1:
        return norms[:, None], 2 * step_at(norms)
    areas = 2 * np.pi * norms * step_at(norms)
    areas[0] *= 11 / 12  # Euler and Maclaurin's correction, as the radius has a corner at zero.
    counts = np.ceil(_LEAST_DIRECTIONS + _DIRECTIONS_PER_RADIAN * span * norms).astype(int)
    counts = counts[counts.cumsum() <= most]
    rings = np.repeat(np.arange(len(counts)), counts)
    # Each ring is turned against the last, so that their errors cancel.
    turns = np.concatenate([np.arange(count) for count in counts]) + rings * _GOLDEN % 1
    angles = np.pi * turns / counts[rings]
    return norms[rings, None] * np.c_[np.cos(angles), np.sin(angles)], areas[rings] / counts[rings]
