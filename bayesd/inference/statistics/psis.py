"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.numerics import kernels

# Only draws that reach this many sds from their median are looked at for a heavy tail.
_FAR_OUT = 12
# Past the first k, a sample's mean converges too slowly to be used; past the second there is none.
_SLOW_K, _NO_MEAN_K = 0.7, 1
# As shares of the mean absolute deviation: the error of such a mean, and what one draw adds to it.
_LARGE_ERROR, _ONE_DRAW = 0.1, 0.2


def tail_length(draws: int, efficiency: float = 1) -> int:
    return int(3 * np.sqrt(draws / efficiency)) if draws * efficiency > 225 else draws // 5


def reliable_k(draws: int) -> float:
    """The largest k at which that many draws can be trusted."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), 0.7))


def fit_generalised_pareto(excesses: Array) -> tuple[Array, Array]:
    """The shape k and scale of a generalised Pareto distribution, for each sorted row.

    The estimate is Zhang and Stephens' (2009), drawn weakly toward k = 0.5. It is NaN for a row
    of which a quarter is tied with its least.
    """
    length = excesses.shape[1]
    points = 30 + int(np.sqrt(length))
    quartile = excesses[:, int(length / 4 + 0.5) - 1, None]
    with np.errstate(all="ignore"):
        spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
        grid = 1 / excesses[:, -1:] + spread / (3 * quartile)
        shapes = kernels.mean_log1p(-grid, excesses)
        log_likelihood = length * (np.log(-grid / shapes) - shapes - 1)
        best = (special.softmax(log_likelihood, axis=1) * grid).sum(axis=1)
        shape = kernels.mean_log1p(-best[:, None], excesses)[:, 0]
        k = (length * shape + 5) / (length + 10)
        return np.where(quartile[:, 0] > excesses[:, 0], k, np.nan), -shape / best


def smooth_tails(largest: Array) -> tuple[Array, Array]:
    """Each row holds the cut-off and the weights above it, sorted. Gives those smoothed, and k."""
    cutoff, tail = largest[:, :1], largest[:, 1:]
    length = tail.shape[1]
    if length < 5:
        return tail, np.full(len(tail), np.inf)
    k, scale = fit_generalised_pareto(tail - cutoff)
    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    with np.errstate(all="ignore"):
        excess = (kernels.exp(-k[:, None] * log_survival) - 1) * (scale / k)[:, None]
    smoothed = np.minimum(cutoff + excess, tail[:, -1:])
    return np.where(np.isfinite(k)[:, None], smoothed, tail), k


def smooth(log_weights: Array, efficiency: float = 1) -> tuple[Array, Array]:
    """For each row of log weights: the smoothed weights, which add to 1, and k."""
    weights = kernels.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    count = tail_length(weights.shape[1], efficiency) + 1
    top = np.argpartition(weights, -count, axis=1)[:, -count:]
    top = np.take_along_axis(top, np.argsort(np.take_along_axis(weights, top, 1), axis=1), 1)
    smoothed, k = smooth_tails(np.take_along_axis(weights, top, 1))
    np.put_along_axis(weights, top[:, 1:], smoothed, 1)
    return weights / weights.sum(axis=1, keepdims=True), k


def lacks_mean(ordered: Array, sds: Array) -> Array:
    """For each sorted row: whether a tail is too heavy for its mean to be estimated.

    A tail of tied values, as a rare event has, is not heavy.
    """
    size = ordered.shape[1]
    medians, length = ordered[:, size // 2], tail_length(size)
    reach = np.maximum(ordered[:, -1] - medians, medians - ordered[:, 0])
    lacking = ~np.isfinite(sds) & np.isfinite(medians)
    far = np.flatnonzero(reach > min(_FAR_OUT, np.sqrt(size) / 2) * sds)
    if len(far) and length >= 5:
        deviations = np.abs(ordered[far] - medians[far, None])
        typical, largest = deviations.mean(axis=1), np.sort(deviations)[:, -length - 1 :]
        k = fit_generalised_pareto(largest[:, 1:] - largest[:, :1])[0]
        imprecise = sds[far] / np.sqrt(size) > _LARGE_ERROR * typical
        dominated = np.isfinite(k) & (reach[far] / size > _ONE_DRAW * typical)
        lacking[far] = (k > _NO_MEAN_K) | ((k > _SLOW_K) & imprecise) | dominated
    return np.asarray(lacking)
