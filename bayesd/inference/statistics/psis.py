"""Pareto-smoothed importance sampling, PSIS (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.numerics import kernels

# The tail is the lesser of one draw in five and three times the root of their number.
_DRAWS_PER_TAIL_DRAW, _TAIL_ROOTS = 5, 3
_SHORTEST_TAIL = 5
# The weakly informative prior on k: its mean, and how many draws it counts as.
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10
# Zhang and Stephens' grid: the least number of points, and the prior's scale in first quartiles.
_LEAST_GRID_POINTS, _PRIOR_QUARTILES = 30, 3

# Only draws that reach this many sds from their median are looked at for a heavy tail.
_FAR_OUT = 12
# Past the first k, a sample's mean converges too slowly to be used; past the second there is none.
_SLOW_K, _NO_MEAN_K = 0.7, 1
# As shares of the mean absolute deviation: the error of such a mean, and what one draw adds to it.
_LARGE_ERROR, _ONE_DRAW = 0.1, 0.2


def tail_length(draws: int, efficiency: float = 1) -> int:
    """Returns how many of the largest weights PSIS smooths, given the relative efficiency."""
    if draws * efficiency > (_DRAWS_PER_TAIL_DRAW * _TAIL_ROOTS) ** 2:
        return int(_TAIL_ROOTS * np.sqrt(draws / efficiency))
    return draws // _DRAWS_PER_TAIL_DRAW


def reliable_k(draws: int) -> float:
    """Returns the largest Pareto k at which an estimate from that many draws can be trusted."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), _SLOW_K))


def fit_generalised_pareto(excesses: Array) -> tuple[Array, Array]:
    """Returns the shape k and the scale of a generalised Pareto fit to each sorted row.

    The estimate is Zhang and Stephens' (2009), with k drawn weakly toward `_PRIOR_K`. k is NaN for
    a row of which a quarter is tied with its least.
    """
    length = excesses.shape[1]
    points = _LEAST_GRID_POINTS + int(np.sqrt(length))
    quartile = excesses[:, int(length / 4 + 0.5) - 1, None]
    with np.errstate(all="ignore"):
        spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
        grid = 1 / excesses[:, -1:] + spread / (_PRIOR_QUARTILES * quartile)
        shapes = kernels.mean_log1p(-grid, excesses)
        log_likelihood = length * (np.log(-grid / shapes) - shapes - 1)
        best = (special.softmax(log_likelihood, axis=1) * grid).sum(axis=1)
        shape = kernels.mean_log1p(-best[:, None], excesses)[:, 0]
        k = (length * shape + _PRIOR_DRAWS * _PRIOR_K) / (length + _PRIOR_DRAWS)
        return np.where(quartile[:, 0] > excesses[:, 0], k, np.nan), -shape / best


def smooth_tails(largest: Array) -> tuple[Array, Array]:
    """Returns each row's tail weights replaced by their fitted quantiles, and its Pareto k.

    A row holds the cut-off and then the weights above it, sorted and not in logs; the result leaves
    out the cut-off. A tail that is too short (k is inf) or tied (NaN) stays as it is.
    """
    cutoff, tail = largest[:, :1], largest[:, 1:]
    length = tail.shape[1]
    if length < _SHORTEST_TAIL:
        return tail, np.full(len(tail), np.inf)
    k, scale = fit_generalised_pareto(tail - cutoff)
    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    with np.errstate(all="ignore"):
        excess = (kernels.exp(-k[:, None] * log_survival) - 1) * (scale / k)[:, None]
    smoothed = np.minimum(cutoff + excess, tail[:, -1:])
    return np.where(np.isfinite(k)[:, None], smoothed, tail), k


def pareto_k(log_weights: Array) -> float:
    """Returns the k that `smooth` gives for one vector of log weights."""
    count = tail_length(len(log_weights)) + 1
    largest = np.sort(np.partition(log_weights, -count)[-count:])
    return float(smooth_tails(np.exp(largest - largest[-1])[None])[1][0])


def smooth(log_weights: Array, efficiency: float = 1) -> tuple[Array, Array]:
    """Returns the PSIS weights of each row of log weights, which add to 1, and its Pareto k.

    `efficiency` is the draws' effective sample size over their number.
    """
    weights = kernels.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    count = tail_length(weights.shape[1], efficiency) + 1
    top = np.argpartition(weights, -count, axis=1)[:, -count:]
    top = np.take_along_axis(top, np.argsort(np.take_along_axis(weights, top, 1), axis=1), 1)
    smoothed, k = smooth_tails(np.take_along_axis(weights, top, 1))
    np.put_along_axis(weights, top[:, 1:], smoothed, 1)
    return weights / weights.sum(axis=1, keepdims=True), k


def lacks_mean(ordered: Array, sds: Array) -> Array:
    """Returns, for each sorted row, whether a tail is too heavy for its mean to be estimated.

    `sds` holds the rows' standard deviations. A tail of tied values, as a rare event has, is not
    heavy.
    """
    size = ordered.shape[1]
    medians, length = ordered[:, size // 2], tail_length(size)
    reach = np.maximum(ordered[:, -1] - medians, medians - ordered[:, 0])
    lacking = ~np.isfinite(sds) & np.isfinite(medians)
    far = np.flatnonzero(reach > min(_FAR_OUT, np.sqrt(size) / 2) * sds)
    if len(far) and length >= _SHORTEST_TAIL:
        deviations = np.abs(ordered[far] - medians[far, None])
        typical, largest = deviations.mean(axis=1), np.sort(deviations)[:, -length - 1 :]
        k = fit_generalised_pareto(largest[:, 1:] - largest[:, :1])[0]
        imprecise = sds[far] / np.sqrt(size) > _LARGE_ERROR * typical
        dominated = np.isfinite(k) & (reach[far] / size > _ONE_DRAW * typical)
        lacking[far] = (k > _NO_MEAN_K) | ((k > _SLOW_K) & imprecise) | dominated
    return np.asarray(lacking)
