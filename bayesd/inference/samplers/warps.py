"""A map that gives each coordinate of a skewed posterior a normal shape.

The log of a scale that may be zero has a long tail on one side and a cliff on the other. A mixture
would need two components for each such coordinate, and so 2^d in all; a warp needs none.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array

_KNOTS = np.array([-2.2, -1.5, -0.75, 0, 0.75, 1.5, 2.2])


@dataclass(frozen=True)
class Warp:
    """A map from standard normal coordinates to those of a skewed posterior.

    It is piecewise linear in each whitened coordinate, and linear beyond the outer knots.
    """

    centre: Array
    factor: Array
    quantiles: Array
    """Each whitened coordinate's values at the knots, as (dimension, knots)."""

    @classmethod
    def fitted(cls, points: Array, weights: Array) -> "Warp":
        """Returns the warp that matches the quantiles of points whose weights add to 1."""
        centre = weights @ points
        gaps = points - centre
        spread = np.sqrt(weights @ np.square(gaps))
        # Of all whitenings, the symmetric one turns the axes least, and skew lies along them.
        _, lengths, axes = np.linalg.svd(
            gaps / spread * np.sqrt(weights)[:, None], full_matrices=False
        )
        factor = spread[:, None] * (axes.T * lengths) @ axes
        quantiles = []
        for coordinate in np.linalg.solve(factor, gaps.T):
            order = np.argsort(coordinate)
            below = np.cumsum(weights[order]) - weights[order] / 2
            quantiles.append(np.interp(special.ndtr(_KNOTS), below, coordinate[order]))
        # Few draws give rough quantiles, so those of a normal count as some draws too.
        trust = 1 / (1 + 20 * np.square(weights).sum())
        return cls(centre, factor, trust * np.array(quantiles) + (1 - trust) * _KNOTS)

    def _derivatives(self, pieces: Array) -> Array:
        return np.take_along_axis(np.diff(self.quantiles) / np.diff(_KNOTS), pieces, 1)

    def forward(self, normal: Array) -> Array:
        """Maps normal coordinates to the posterior's. Both have the shape (draws, dimension)."""
        pieces = np.searchsorted(_KNOTS[1:-1], normal.T)
        starts = np.take_along_axis(self.quantiles, pieces, 1)
        whitened = starts + self._derivatives(pieces) * (normal.T - _KNOTS[pieces])
        return np.asarray((self.factor @ whitened).T + self.centre)

    def inverse(self, points: Array) -> tuple[Array, Array]:
        """Returns the points' normal coordinates, and the log Jacobian of `forward` at each."""
        whitened = np.linalg.inv(self.factor) @ (points - self.centre).T
        pieces = (whitened[:, None] > self.quantiles[:, 1:-1, None]).sum(axis=1)
        derivatives = self._derivatives(pieces)
        normal = (
            _KNOTS[pieces]
            + (whitened - np.take_along_axis(self.quantiles, pieces, 1)) / derivatives
        )
        return normal.T, np.log(derivatives).sum(axis=0) + np.linalg.slogdet(self.factor)[1]
