"""The two loops in which `mixing` spends its time, for processes that have loaded numba."""

import numpy as np
from numba import types

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.jit import FLOATS, INTEGER, INTEGERS, MATRIX, compiled

_CHAINS = types.Array(types.float64, 3, "C", readonly=True)


@compiled(MATRIX, INTEGERS, FLOATS)
def normal_scores(ordered: Array, order: Array, table: Array) -> Array:
    """Returns the score of each draw's average rank, from a `table` by half ranks."""
    scores, size = np.empty(ordered.size), ordered.shape[1]
    firsts = np.zeros(size, dtype=np.int64)
    for row in range(len(ordered)):  # Where ties lie cannot be predicted, so nothing branches.
        own, places = ordered[row], order[row * size :]
        first, last = 0, size - 1
        for rank in range(1, size):
            first = firsts[rank] = max(first, rank * (own[rank] != own[rank - 1]))
        for rank in range(size - 1, -1, -1):
            scores[np.uint64(places[rank])] = table[np.uint64(firsts[rank] + last)]
            last += (firsts[rank] == rank) * (rank - 1 - last)
    return scores


@compiled(_CHAINS, INTEGER)
def short_times(chains: Array, lags: int) -> Array:
    """Returns each quantity's autocorrelation time, taking no more lags than it needs.

    It is NaN where it needs more than `lags`, and for a constant.
    """
    count, many, length = chains.shape
    times, centred, means = np.full(count, np.nan), np.empty((many, length)), np.empty(many)
    evenly = np.full(length, 1 / length)
    for quantity in range(count):
        for chain in range(many):
            means[chain] = chains[quantity, chain] @ evenly
            for draw in range(length):
                centred[chain, draw] = chains[quantity, chain, draw] - means[chain]
        variance = centred.ravel() @ centred.ravel() / centred.size
        if not variance > 1e-24 * means[0] ** 2:
            continue
        within, spread = (
            variance * length / (length - 1),
            variance + means.var() * many / (many - 1),
        )
        total, least, even = 0.0, np.inf, 1.0
        for lag in range(1, lags):
            covariance = 0.0
            for chain in range(many):
                covariance += np.dot(centred[chain, lag:], centred[chain, : length - lag])
            rho = 1 - (within - covariance / centred.size) / spread
            if lag % 2 == 0:
                even = rho
            elif even + rho > 0:
                least = min(least, even + rho)
                total += least
            else:
                times[quantity] = 2 * total - 1 + (even if even > 0 or even + rho == 0 else 0)
                break
    return times
