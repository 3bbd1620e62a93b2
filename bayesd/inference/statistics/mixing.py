"""R-hat and effective sample size (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

Arrays have the axes (quantities, chains, draws).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from bayesd.inference.arrays import Array
from bayesd.inference.numerics import kernels
from bayesd.inference.parallel import in_threads

_FEWEST_DRAWS = 4
# Blom's offset, by which ranks become normal scores.
_BLOM_OFFSET = 3 / 8
# The tail ESS is the lesser of those of these two quantiles.
_TAIL_PROBABILITIES = [0.05, 0.95]

_BLOCK_ENTRIES = 2**16
# Chains that mix well forget their past within a few lags, which are cheaper taken one by one.
_DIRECT_LAGS = (4, 12, 32)


class ChainDiagnostics(NamedTuple):
    """The convergence diagnostics of each quantity, NaN where one is undefined."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    mcse_mean: Array


def mixing(draws: Array) -> ChainDiagnostics:
    """Returns the rank-normalised split R-hat, bulk and tail ESS, and MCSE of each quantity.

    All are NaN for chains of fewer than four draws, and R-hat is for a single chain.
    """
    if draws.shape[2] < _FEWEST_DRAWS or not len(draws):
        return ChainDiagnostics(*np.full((4, len(draws)), np.nan))
    step = max(1, _BLOCK_ENTRIES // draws[0].size)
    blocks = [draws[start : start + step] for start in range(0, len(draws), step)]
    return ChainDiagnostics(*np.concatenate(in_threads(_mixing, blocks), axis=1))


def _mixing(draws: Array) -> Array:
    count, chains, _ = draws.shape
    halves = _split(draws)
    flat = halves.reshape(count, -1)
    ordered, order = _sorted(flat)
    scores = _normal_scores(ordered, order).reshape(halves.shape)

    middle = ordered.shape[1] // 2
    median = ordered[:, middle - 1 : middle + 1].mean(axis=1, keepdims=True)
    folded = _normal_scores(*_sorted(np.abs(flat - median)))
    r_hat = np.fmax(plain_r_hat(scores), plain_r_hat(folded.reshape(halves.shape)))

    everything = ordered if draws.shape[2] % 2 == 0 else np.sort(draws.reshape(count, -1), axis=1)
    tails = [halves <= end[:, None, None] for end in quantiles(everything, _TAIL_PROBABILITIES).T]
    bulk, lower, upper, of_mean = _ess(np.concatenate([scores, *tails, halves])).reshape(4, count)
    mcse = everything.std(axis=1, ddof=1) / np.sqrt(of_mean)
    table = np.stack(
        [r_hat if chains > 1 else r_hat * np.nan, bulk, np.minimum(lower, upper), mcse]
    )
    return np.where(np.isnan(everything[:, -1]), np.nan, table)


def ess_of_mean(draws: Array) -> Array:
    """Returns the effective sample size of each quantity's mean, from split chains."""
    with np.errstate(all="ignore"):
        return _ess(_split(draws))


def _split(draws: Array) -> Array:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def quantiles(ordered: Array, probabilities: list[float]) -> Array:
    """Returns the quantiles of each sorted row, of shape (rows, probabilities).

    They are interpolated as `np.quantile` does.
    """
    places = np.array(probabilities) * (ordered.shape[1] - 1)
    below, above = (ordered[:, edge(places).astype(int)] for edge in (np.floor, np.ceil))
    return np.asarray(np.where(below == above, below, below + (above - below) * (places % 1)))


def _sorted(rows: Array) -> tuple[Array, Array]:
    """Each row in order, and where each entry was in the flattened rows.

    A sort is several times quicker than an argsort, so places ride along in the last bits. Rows in
    which that has upset the order are done again.
    """
    count, size = rows.shape
    mask = (1 << size.bit_length()) - 1
    keys = (rows.view(np.int64) & ~mask | np.arange(size)).view(float)
    keys.sort(axis=1)
    firsts = size * np.arange(count)[:, None]
    order = (keys.view(np.int64) & mask) + firsts
    broken = ~np.isfinite(keys[:, -1])
    order[broken] = np.arange(size) + firsts[broken]
    ordered = rows.take(order)
    for row in np.flatnonzero(~(ordered[:, 1:] >= ordered[:, :-1]).all(axis=1)):
        again = np.argsort(ordered[row], kind="stable")  # It is quick on a nearly sorted row.
        ordered[row], order[row] = ordered[row, again], order[row, again]
    return ordered, order


@lru_cache(maxsize=4)
def _score_table(size: int) -> Array:
    """The normal score of each rank 1, 1.5, 2, ..., size."""
    ranks = np.arange(2, 2 * size + 1) / 2
    return np.asarray(special.ndtri((ranks - _BLOM_OFFSET) / (size + 1 - 2 * _BLOM_OFFSET)))


def _normal_scores(ordered: Array, order: Array) -> Array:
    """Rank-normalises the draws, in their flattened order. Tied ones share their average rank."""
    size = ordered.shape[1]
    table = _score_table(size)
    if kernels.is_accelerated():
        from bayesd.inference.statistics.mixing_kernels import normal_scores

        return normal_scores(ordered, order.ravel(), table)
    by_rank = np.tile(table[::2], len(ordered))
    # A run of ties begins where `tied` turns true, and its last member is where it turns false.
    tied = np.zeros(ordered.size + 1, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=tied[:-1].reshape(ordered.shape)[:, 1:])
    first, last = np.flatnonzero(tied[1:] != tied[:-1]).reshape(-1, 2).T
    shared = table[2 * (first % size) + last - first]
    by_rank[tied[1:] | tied[:-1]] = np.repeat(shared, last - first + 1)
    scores = np.empty(ordered.size)
    scores[order.ravel()] = by_rank
    return scores


def plain_r_hat(chains: Array) -> Array:
    """Returns each quantity's R-hat, from chains that it neither splits nor rank-normalises."""
    length = chains.shape[2]
    means = chains.mean(axis=2)
    centred = chains - means[..., None]
    between = means.var(axis=1, ddof=1)
    within = np.vecdot(centred, centred).mean(axis=1) / (length - 1)
    return np.asarray(np.sqrt(between / within + (length - 1) / length))


def autocovariance(centred: Array, lags: int) -> Array:
    """Returns the autocovariance along the last axis of centred chains, at lags 0 to lags - 1."""
    length = centred.shape[-1]
    if lags <= _DIRECT_LAGS[-1]:
        sums = [np.vecdot(centred[..., lag:], centred[..., : length - lag]) for lag in range(lags)]
        return np.asarray(np.stack(sums, axis=-1) / length)
    padded = fft.next_fast_len(2 * length, real=True)
    power = np.abs(fft.rfft(centred, padded)) ** 2
    return np.asarray(fft.irfft(power, padded)[..., :lags] / length)


def _ess(chains: Array) -> Array:
    """The effective sample size of each quantity, by Geyer's initial monotone sequence."""
    size, lags = chains.shape[1] * chains.shape[2], _DIRECT_LAGS[-1]
    times, least = np.full(len(chains), np.nan), 1 / np.log10(size)
    if kernels.is_accelerated() and chains.shape[2] > 2 * lags:
        from bayesd.inference.statistics.mixing_kernels import short_times

        times = np.maximum(short_times(np.ascontiguousarray(chains, float), lags), least)
    if (left := np.isnan(times)).any():
        times[left] = _times(chains if left.all() else chains[left], least)
    return np.asarray(size / times)


def _times(chains: Array, least: float) -> Array:
    """The autocorrelation time of each quantity; 1 for a constant."""
    count, _, length = chains.shape
    means = chains.mean(axis=2)
    centred = chains - means[..., None]
    between = means.var(axis=1, ddof=1)
    times = np.ones(count)
    varied = ~(np.ptp(chains, axis=(1, 2)) == 0)
    pending, centred = np.flatnonzero(varied), centred if varied.all() else centred[varied]
    most = 2 * max(1, (length - 1) // 2)
    for lags in (*(lags for lags in _DIRECT_LAGS if lags < most), most):
        if not len(pending):
            break
        covariance = autocovariance(centred, lags).mean(axis=1)
        within = covariance[:, :1] * length / (length - 1)
        rho = 1 - (within - covariance) / (covariance[:, :1] + between[pending, None])
        rho[:, 0] = 1
        pairs = rho[:, ::2] + rho[:, 1::2]
        ends = ~(pairs > 0)
        ends[:, -1] |= lags == most
        last = ends.argmax(axis=1)
        rows = np.arange(len(pending))
        kept = np.where(np.arange(lags // 2) < last[:, None], np.minimum.accumulate(pairs, 1), 0)
        final = rho[rows, 2 * last]
        final = np.where((final > 0) | (pairs[rows, last] >= 0), final, 0)
        time = np.maximum(2 * kept.sum(axis=1) - 1 + final, least)
        times[pending] = np.where(np.isnan(pairs[:, 0]), np.nan, time)
        unfinished = ~ends.any(axis=1)
        pending, centred = pending[unfinished], centred[unfinished]
    return times
