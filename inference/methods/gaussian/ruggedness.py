"""Looks for a second mode in the latent entries, which sites anchored at the first would hide."""

import numpy as np

from inference.arrays import Array
from inference.methods.gaussian.approximation import Approximation
from inference.methods.gaussian.cholesky import LANES
from inference.methods.target import Declined

_OTHER_STARTS = 3
_MOST_SCANNED = 24
_SCAN, _FINE_SCAN = (np.geomspace(1, 100, count) for count in (14, 100))
"""In sds."""
# In log density: a dip that draws seldom cross, and a mode too far below the top to matter.
_VALLEY, _SLIGHT = 2, 5
_DEEPEST = 30
"""In log density, for each row."""


def require_one_mode(
    around: Approximation, point: Array, latent: Array, rng: np.random.Generator
) -> None:
    """Climbs in the latent entries from draws of the prior, and must come to the same place."""
    height = around.heights(point, latent)[0]
    for _ in range(_OTHER_STARTS):
        starts = latent + (around.start(rng, scattered=True) - latent) * 0.6 ** np.arange(12)
        # From an absurd depth, as under exp() of a vague prior, a climb would take too long.
        sane = around.heights(point, starts) > height - _DEEPEST * around.target.model.rows
        other = around.newton(point, starts[:, [sane.argmax() if sane.any() else -1]])
        along = around.heights(point, latent + (other - latent) * np.linspace(0, 1, 9))
        # Even a low mode shows a rugged density, whose highest may not have been found.
        if along[-1] > height + 1 or along.min() < along[-1] - 0.5:
            raise Declined("it has several modes")
    around.newton(point, latent)
    if _has_split_entry(around, point, latent, rng):
        raise Declined("it has several modes")


def _has_split_entry(
    around: Approximation, point: Array, latent: Array, rng: np.random.Generator
) -> bool:
    """Under heavy tails, a group whose rows disagree has a mode at each of their clusters.

    A climb in all the entries at once may step over the second, so each is moved by itself.
    """
    target, suspects = around.target, _worst_fitted(around, point, latent)
    noise = rng.standard_normal((target.hidden, 2 * LANES))
    sds = target.conditional(np.tile(point, (2 * LANES, 1)), noise)[1].latent.std(axis=1)
    entries, steps = np.tile(suspects, 2), np.concatenate([sds[suspects], -sds[suspects]])
    rough = _moved_singly(around, point, latent, entries, np.outer(steps, _SCAN))
    risen = (rough > np.minimum.accumulate(rough, axis=1) + 0.5).any(axis=1)
    fine = _moved_singly(around, point, latent, entries[risen], np.outer(steps[risen], _FINE_SCAN))
    apart = fine > np.minimum.accumulate(fine, axis=1) + _VALLEY
    return bool((fine[apart] > around.heights(point, latent)[0] - _SLIGHT).any())


def _moved_singly(
    around: Approximation, point: Array, latent: Array, entries: Array, moves: Array
) -> Array:
    """The log density when one entry alone makes one move; each has a row of moves."""
    which, heights = np.repeat(entries, moves.shape[1]), np.empty(moves.size)
    for start in range(0, moves.size, around.target.batch):
        own = slice(start, start + around.target.batch)
        moved = np.repeat(latent, len(which[own]), axis=1)
        moved[which[own], np.arange(moved.shape[1])] += moves.ravel()[own]
        heights[own] = around.heights(point, moved)
    return heights.reshape(moves.shape)


def _worst_fitted(around: Approximation, point: Array, latent: Array) -> Array:
    """The entries whose rows have the lowest log likelihood, on average."""
    target, values = around.target, around.values(point[None], latent)
    losses = np.concatenate([response.losses(values) for response in around.responses])
    factors = target.factors(point[None])[1]
    total, count = around.design.pull_back(losses, factors, target.hidden)[:-1].T
    return np.argsort(-total / count)[:_MOST_SCANNED]
