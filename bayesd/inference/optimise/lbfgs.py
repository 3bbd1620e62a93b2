"""Limited-memory BFGS (Liu and Nocedal 1989), from many starts at once.

Each turn takes one gradient for every start, so a start that backtracks holds up no other.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesd.inference.arrays import Array

type Gradient = Callable[[Array], tuple[Array, Array]]
"""From points of shape (count, dimension) to their log densities and gradients."""

_MEMORY = 6
_ARMIJO = 1e-4
_SHRINK, _LEAST_STEP = 0.25, 1e-9


class Ascent(NamedTuple):
    """Where each start has got to."""

    points: Array
    values: Array
    settled: Array
    """Whether it stopped before the turns ran out."""


def ascend(density: Gradient, starts: Array, scales: Array, turns: int, tolerance: float) -> Ascent:
    """Climbs until the gain that the next step promises is under `tolerance`.

    `scales` are rough posterior sds of the coordinates, for all starts or for each.
    """
    points, (values, gradients) = starts.copy(), density(starts)
    count = len(points)
    gradients = gradients * scales
    moves, changes = np.zeros((2, _MEMORY, *points.shape))
    weights, stretch = np.zeros((_MEMORY, count)), np.ones(count)
    steps = np.minimum(1, np.sqrt(points.shape[1]) / np.linalg.norm(gradients, axis=1))
    active = np.isfinite(values)
    for _ in range(turns):
        directions = _newton_directions(gradients, moves, changes, weights, stretch)
        promised = np.vecdot(directions, gradients)
        active &= (promised > 2 * tolerance) & (steps > _LEAST_STEP)
        if not active.any():
            break
        move = np.where(active[:, None], directions * steps[:, None], 0)
        reached, slopes = density(points + move * scales)
        slopes = slopes * scales
        gained = active & (reached >= values + _ARMIJO * steps * promised)
        gained &= np.isfinite(slopes).all(axis=1)
        change = gradients - slopes
        curvature, length = np.vecdot(move, change), np.vecdot(change, change)
        learnt = gained & (curvature > 1e-10 * np.sqrt(length * np.vecdot(move, move)))
        for memory, latest in ((moves, move), (changes, change), (weights, 1 / curvature)):
            memory[:-1, learnt], memory[-1, learnt] = memory[1:, learnt], latest[learnt]
        stretch = np.where(learnt, curvature / length, stretch)
        # Where the density curves upward nothing is learnt, so the steps grow instead.
        steps = np.where(learnt, 1, steps * np.where(gained, 2, _SHRINK))
        points[gained] += (move * scales)[gained]
        values[gained], gradients[gained] = reached[gained], slopes[gained]
    return Ascent(points, values, ~active)


def _newton_directions(
    gradients: Array, moves: Array, changes: Array, weights: Array, stretch: Array
) -> Array:
    """By the two-loop recursion. An empty place in the memory has the weight 0."""
    directions, shares = gradients.copy(), []
    used = np.flatnonzero(weights.any(axis=1))
    for k in used[::-1]:
        shares.append(weights[k] * np.vecdot(moves[k], directions))
        directions -= shares[-1][:, None] * changes[k]
    directions *= stretch[:, None]
    for k, share in zip(used, reversed(shares), strict=True):
        directions += (share - weights[k] * np.vecdot(changes[k], directions))[:, None] * moves[k]
    return directions
