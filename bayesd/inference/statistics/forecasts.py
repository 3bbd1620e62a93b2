"""How near forecasts came to what happened, and whether residuals follow each other in time."""

from typing import NamedTuple

import numpy as np

from bayesd.inference.arrays import Array


def crps(ordered: Array, truth: Array) -> Array:
    """Returns each row's continuous ranked probability score, from its sorted draws.

    That is E|X - y| - E|X - X'| / 2 (Gneiting and Raftery 2007), here without bias.
    """
    count = ordered.shape[1]
    half_spread = ordered @ (2 * np.arange(count) - count + 1.0) / (count * (count - 1))
    return np.asarray(np.abs(ordered - truth[:, None]).mean(axis=1) - half_spread)


def covered(draws: Array, truth: Array, prob: float) -> Array:
    """Returns whether each row's central interval holds the truth.

    Where draws tie with it, as counts do, this is the share of the tied ranks that lie inside.
    """
    count = draws.shape[1] + 1
    start = (draws < truth[:, None]).sum(axis=1) / count
    end = ((draws <= truth[:, None]).sum(axis=1) + 1) / count
    inside = np.minimum(end, (1 + prob) / 2) - np.maximum(start, (1 - prob) / 2)
    return np.asarray(inside.clip(0) / (end - start))


class Correlogram(NamedTuple):
    """Autocorrelations at the lags 1, 2, ..., and the number of pairs behind each."""

    correlations: Array
    pairs: Array


def correlogram(scores: Array, runs: Array, most: int) -> Correlogram:
    """Returns the autocorrelations of a value for each step, which is NaN in a gap.

    `runs` gives each step's series, and no pair spans two of those.
    """
    held = ~np.isnan(scores)
    centred = np.where(held, scores - scores[held].mean(), 0)
    lags = range(1, min(most, len(scores) - 1) + 1)
    paired = [held[k:] & held[:-k] & (runs[k:] == runs[:-k]) for k in lags]
    pairs = np.array([own.sum() for own in paired])
    sums = np.array([centred[k:] * own @ centred[:-k] for k, own in zip(lags, paired, strict=True)])
    with np.errstate(all="ignore"):
        return Correlogram(sums / pairs / centred[held].var(), pairs)
