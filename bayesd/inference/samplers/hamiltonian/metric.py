"""The metric that minimises the Fisher divergence of a posterior from a standard normal.

It comes from draws together with their gradients, as in nutpie. For a normal posterior it is exact
however the draws lie, so a short warm-up is enough.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array

# Up to this dimension all directions are weighed, and past it the widest and the stiffest few.
_ALL_DIRECTIONS, _FEW_DIRECTIONS = 100, 24
_RIDGE = 1e-10
# A variance within this factor of 1 may be noise, and is as good as right.
_TOLERATED = 1.6


@dataclass(frozen=True)
class Metric:
    """A square root of the inverse mass matrix: `diag(scales) (I + axes diag(stretches) axes')`."""

    scales: Array
    axes: Array
    """Orthonormal columns, of shape (dimension, rank)."""
    stretches: Array

    @classmethod
    def diagonal(cls, scales: Array) -> Self:
        """Returns the metric of independent coordinates with these sds."""
        return cls(scales, np.zeros((len(scales), 0)), np.zeros(0))

    @property
    def cost(self) -> float:
        """The nanoseconds that it adds to a leapfrog step of all lanes."""
        return _cost(len(self.scales), len(self.stretches))


def _cost[T: (int, Array)](dimension: int, rank: T) -> T:
    return dimension * (costs.LEAPFROG_COORDINATE + 4 * costs.COMPILED_PRODUCT * rank)  # type: ignore[return-value]


def fisher_scales(moves: Array, changes: Array, fallback: Array, axis: int = 0) -> Array:
    """Returns each coordinate's scale, from centred draws and their centred gradients."""
    scales = (np.square(moves).sum(axis) / np.square(changes).sum(axis)) ** 0.25
    return np.where((scales > 0) & (scales < np.inf), scales, fallback)


def fisher_metric(
    moves: Array, changes: Array, scales: Array, gradient_cost: float, rng: np.random.Generator
) -> Metric:
    """Returns the metric with these scales, corrected in as many directions as pay for themselves.

    `moves` and `changes` are centred draws and gradients, of shape (draws, dimension).
    """
    x, g = moves / scales, changes * scales
    dimension, basis = len(scales), None
    if dimension == 1 or not (
        np.isfinite(x).all() and np.isfinite(g).all() and x.any() and g.any()
    ):
        return Metric.diagonal(scales)
    if dimension > min(_ALL_DIRECTIONS, len(x) // 2):
        basis = np.linalg.qr(np.hstack([_leading(x, rng), _leading(g, rng)])).Q
        x, g = x @ basis, g @ basis
    variances, axes = np.linalg.eigh(_geometric_mean(x.T @ x, g.T @ g))
    variances = variances.clip(1e-300)
    order = np.argsort(-np.abs(np.log(variances)))
    # The steps of a trajectory grow with the ratio of the widest sd that is left to the narrowest.
    left = np.append(variances[order], 1)[::-1]
    widest = np.maximum.accumulate(left)[::-1].clip(min=_TOLERATED)
    narrowest = np.minimum.accumulate(left)[::-1].clip(max=1 / _TOLERATED)
    each = gradient_cost + _cost(dimension, np.arange(len(left)))
    kept = order[: np.argmin(np.sqrt(widest / narrowest) * each)]
    axes = axes[:, kept] if basis is None else basis @ axes[:, kept]
    return Metric(scales, np.ascontiguousarray(axes), np.sqrt(variances[kept]) - 1)


def _leading(rows: Array, rng: np.random.Generator) -> Array:
    """A basis near the leading right singular vectors (Halko, Martinsson and Tropp 2011)."""
    count = min(_FEW_DIRECTIONS, len(rows) // 4, rows.shape[1] // 2)
    basis = rows.T @ rng.standard_normal((len(rows), count))
    return np.asarray(rows.T @ (rows @ np.linalg.qr(basis).Q))


def _geometric_mean(of_draws: Array, of_gradients: Array) -> Array:
    """The covariance S with `S @ of_gradients @ S = of_draws`."""
    ridge = _RIDGE * np.eye(len(of_draws)) * np.sqrt(of_draws.trace() * of_gradients.trace())
    values, axes = np.linalg.eigh(of_gradients + ridge / len(ridge))
    roots = np.sqrt(values.clip(1e-300))
    inner, turns = np.linalg.eigh(
        (axes * roots).T @ (of_draws + ridge / len(ridge)) @ (axes * roots)
    )
    half = (axes / roots) @ (turns * np.maximum(inner, 1e-16 * inner[-1]) ** 0.25)
    return np.asarray(half @ half.T)
