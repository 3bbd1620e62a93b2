"""Sets each row beside its replicates, in one pass over the rows."""

from typing import NamedTuple

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.numerics import kernels
from bayesd.inference.statistics import discrepancies, psis
from bayesd.inference.statistics.circular import direction, wrapped

COVERAGES = (0.5, 0.8, 0.9, 0.95)
_FEWEST_DRAWS = 100
# Weights of which none is this many times their mean have no tail worth smoothing.
_UNEVEN = 3


class Calibration(NamedTuple):
    """How a response's observed values compare with their posterior predictive replicates."""

    pit: Array
    """Each cell's LOO-PIT value."""
    r2: Array
    """For each draw (Gelman, Goodrich, Gabry and Vehtari 2019)."""
    coverage: dict[float, float]
    statistics: dict[str, Array]
    """Of each replicate."""
    replicates: Array
    """Those that were asked for: (draws, rows, *shape)."""


def draws_used(cells: int, asked: int) -> int:
    """Returns the most draws that checking so many cells uses, with `asked` replicates wanted."""
    return max(asked, costs.CALIBRATION_ENTRIES // cells, _FEWEST_DRAWS)


def calibration(
    view: FitView,
    response: ResponseView,
    asked: int,
    rng: np.random.Generator,
    at: Array | None = None,
) -> Calibration:
    """Compares one case of each fitted row, or of those at `at`, with its replicates.

    `asked` of the replicates are returned.
    """
    table, observed = view.model.table, response.observed(at)
    draws = min(draws_used(observed.size, asked), view.posterior.draws)
    judged = spread_places(draws, max(asked, _FEWEST_DRAWS))
    sent = spread_places(len(judged), asked) if asked else judged[:0]
    replicates = np.empty((len(sent), *observed.shape))
    weighted, plain = np.empty((2, 2, *observed.shape))
    shares, (least, most) = response.shares(at), response.limits(at)
    variances = _Variances(observed, shares)

    def compare(rows: slice, copies: Array, terms: Array, *means: Array) -> tuple[Array, Array]:
        weights, ranked = _leave_out_weights(terms), copies
        low, high = least[rows, None], most[rows, None]
        if response.is_circular:  # The circle is cut opposite to each row's mean direction.
            centre = direction(copies, 1)[:, None]
            low, high, ranked = (wrapped(each - centre) for each in (low, high, copies))
        for side, found in enumerate((ranked < low, ranked <= high)):
            weighted[side, rows] = np.einsum("rd,rd...->r...", weights, found)
            plain[side, rows] = _columns(found, judged).sum(axis=1, dtype=np.int32)
        copies = _columns(copies, judged)
        replicates[:, rows] = _columns(copies, sent).swapaxes(0, 1)
        tally = discrepancies.tally(
            np.moveaxis(copies, 1, -1).reshape(-1, len(judged)), shares[rows].ravel()
        )
        return tally, variances.sums(rows, *means) if means else np.full((3, draws), np.nan)

    nodes = [response.draw(), response.whole.case_log_likelihood()]
    if not (
        response.value.rank or response.is_censored or response.is_nominal or response.is_circular
    ):
        nodes.append(response.mean())
    found = map_fitted_rows(nodes, table, view.posterior.spread(draws), compare, at=at, rng=rng)
    with np.errstate(all="ignore"):
        return Calibration(
            _loo_pit(weighted, draws, rng),
            variances.explained(np.sum([sums for _, sums in found], axis=0)),
            _coverage(plain, len(judged), shares),
            discrepancies.statistics([tally for tally, _ in found]),
            replicates,
        )


def _columns(block: Array, places: Array) -> Array:
    return block if len(places) == block.shape[1] else block[:, places]


def _leave_out_weights(log_likelihood: Array) -> Array:
    weights = kernels.exp(log_likelihood.min(axis=1, keepdims=True) - log_likelihood)
    totals = weights @ np.ones(weights.shape[1])
    weights *= (1 / totals)[:, None]
    if (uneven := _UNEVEN * totals < weights.shape[1]).any():
        weights[uneven] = psis.smooth(-log_likelihood[uneven])[0]
    return weights


def _loo_pit(shares: Array, draws: int, rng: np.random.Generator) -> Array:
    """A random place in each value's range of ranks."""
    below, up_to = shares
    # The value itself counts as one more draw, which makes its rank exactly uniform.
    ranks = draws * below + rng.random(below.shape) * (draws * (up_to - below) + 1)
    return np.asarray(ranks / (draws + 1))


def _coverage(counts: Array, draws: int, shares: Array) -> dict[float, float]:
    """Each row's rank among its replicates is a range, wide where there are ties.

    Counting the part of that range inside the interval is unbiased, for counts too.
    """
    start, end = counts[0] / (draws + 1), (counts[1] + 1) / (draws + 1)
    inside = {p: np.minimum(end, (1 + p) / 2) - np.maximum(start, (1 - p) / 2) for p in COVERAGES}
    return {
        p: float((shares * np.maximum(part, 0) / (end - start)).mean())
        for p, part in inside.items()
    }


class _Variances:
    """For R²: var(expected) / (var(expected) + var(residuals)), as brms has it."""

    def __init__(self, observed: Array, weights: Array) -> None:
        shares = weights.reshape(len(observed), -1)[:, 0]
        self._shares = shares / shares.sum()
        cells = observed.reshape(len(observed), -1)[:, 0]
        self._centre = self._shares @ cells
        self._centred = cells - self._centre

    def sums(self, rows: slice, means: Array) -> Array:
        shares, centred = self._shares[rows], means - self._centre
        products = (shares * self._centred[rows]) @ centred
        return np.stack([shares @ centred, products, shares @ np.square(centred, out=centred)])

    def explained(self, sums: Array) -> Array:
        mean, covariance, square = sums
        fitted = np.maximum(square - mean**2, 0)
        left = np.maximum(self._shares @ self._centred**2 - 2 * covariance + fitted, 0)
        return np.asarray(fitted / (fitted + left))
