"""Whether some rows of a table are the sums of others, and how unlikely that is by chance.

Evidence is in decimal digits: 3 means that ordinary data would add up so at most about once in a
thousand tables. Missing numbers are NaN, and `rows` are ascending places in the columns.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from inference.arrays import Array

_SAMPLE = 200
_MOST_DECIMALS = 9
_ROUNDING_SHARE = 0.002
"""A total of rounded numbers may be off by their rounding, but by no more than this share."""
_SMALL = 20
"""Counts below this add up by chance all the time."""
_LONGEST_RUN = 20_000
"""Of the rows that add up to a subtotal which nothing else marks."""


def evidence_of_sums(columns: Sequence[Array], rows: Array) -> float:
    """That each of `rows` is the sum of a run of the other rows, above or below it.

    A column counts only if all of them add up in it. Others may hold years, rates or means.
    """
    weights = [_weigh_runs(values, rows) for values in columns]
    return _pooled([each for each in weights if not np.isnan(each).any()], len(columns))


def share_of_sums(columns: Sequence[Array], rows: Array) -> float:
    """How many of `rows` plainly add up, in the column in which most do."""
    return max((float(np.mean(_weigh_runs(values, rows) > 2)) for values in columns), default=0)


def evidence_of_margins(columns: Sequence[Array], rows: Array) -> float:
    """That `rows` together come to as much as all others, as the margins of a cross table do."""
    weights = []
    for values in columns:
        others = np.delete(values, rows)
        # In a balanced design, groups have equal sums of their doses, or codes of 1, 2 and 3.
        is_varied = len(np.unique(values[rows])) > min(len(rows) / 2, _SMALL)
        if len(others) >= 2 * len(rows) > 2 and is_varied:
            totals, sums = np.nansum(values[rows])[None], np.nansum(others)[None]
            terms = len(others) // len(rows)
            weights.append(_weigh(totals, sums, len(others), terms, _unit(values)))
    return _pooled([each for each in weights if not np.isnan(each).any()], len(columns))


def evidence_of_means(columns: Sequence[Array], rows: Array) -> float:
    """That each of `rows` is the mean of the rows just above it, or else of those just below."""
    weights = []
    for values in columns:
        body, unit = values.copy(), _unit(values)
        body[rows] = np.nan
        counts = _by_run(np.add, np.isfinite(body).astype(float), rows)
        sums = _by_run(np.add, np.nan_to_num(body), rows)
        spreads = _by_run(np.fmax, body, rows) - _by_run(np.fmin, body, rows)
        # Means of means, such as a grand mean below the last group's, have no run of their own.
        for side in (slice(None, -1), slice(1, None)):
            fits = np.abs(sums[side] / counts[side] - values[rows]) <= unit / 2 + 1e-12
            if (fits | (counts[side] == 0)).all():
                spread = np.minimum(spreads[side] / unit, _digits(values[rows], unit))[fits]
                weights.append(np.log10(spread.clip(1)))
    return _pooled(weights, len(columns))


def evidence_of_rates(columns: Sequence[Array], rows: Array) -> float:
    """That each of `rows` lies within its run, as the rate of a whole lies among its parts'."""
    weights = []
    for values in columns:
        body, own = values.copy(), values[rows]
        body[rows] = np.nan
        counts = _by_run(np.add, np.isfinite(body).astype(float), rows)
        least, most = _by_run(np.fmin, body, rows), _by_run(np.fmax, body, rows)
        for side in (slice(None, -1), slice(1, None)):
            if not ((own < least[side]) | (own > most[side])).any():
                inside = np.flatnonzero((own > least[side]) & (own < most[side]))
                parts = counts[side][inside[np.unique(own[inside], return_index=True)[1]]]
                weights.append(np.log10((parts + 1) / (parts - 1)).sum(keepdims=True))
    return _pooled(weights, len(columns))


def stand_out(columns: Sequence[Array], rows: Array) -> bool:
    """Whether `rows` are as much larger than most, in some column, as sums must be. It is quick."""
    chosen = rows[:: len(rows) // _SAMPLE + 1]
    usual = np.arange(0, len(columns[0]), len(columns[0]) // _SAMPLE + 1)
    usual = usual[rows.take(np.searchsorted(rows, usual), mode="clip") != usual]
    return any(
        np.nansum(np.abs(values[chosen])) * len(usual)
        > 1.5 * np.nansum(np.abs(values[usual])) * len(chosen)
        for values in columns
    )


def grand_totals(values: Array) -> list[int]:
    """Of the first row, the last and the largest, those that come to about as much as the rest."""
    places = [0, len(values) - 1, int(values.argmax())]
    if np.isnan(whole := values.sum()):  # nansum copies, so only gaps pay for it.
        filled = np.where(np.isnan(values), 0, values)
        whole, places[2] = filled.sum(), int(filled.argmax())
    return [at for at in places if abs(whole - 2 * values[at]) < _ROUNDING_SHARE * abs(values[at])]


def chains_of_subtotals(values: Array) -> Iterator[tuple[slice, Array]]:
    """Rows that each add up all since the one before, from the top and then from the bottom.

    With them comes the part of the column that they and their runs cover.
    """
    unit = _unit(values)
    if chain := _chain(values, unit):
        yield slice(0, chain[-1] + 1), np.array(chain)
    if chain := _chain(values[::-1], unit):
        rows = len(values) - 1 - np.array(chain[::-1])
        yield slice(rows[0], None), rows


def _chain(values: Array, unit: float) -> list[int]:
    chain: list[int] = []
    start = idle = 0
    while start < len(values) and idle < 10:  # Ties and small counts could go on for ever.
        # A total of subtotals may stand between one group and the next.
        for skipped in range(3 if len(chain) > 1 else 1):
            if (length := _run_length(values[start + skipped :], unit)) is not None:
                break
        else:
            break
        chain.append(start + skipped + length)
        is_idle = length < 2 or abs(values[chain[-1]]) < _SMALL * unit
        start, idle = chain[-1] + 1, idle + 1 if is_idle else 0
    return chain if (np.abs(values[chain]) >= _SMALL * unit).any() else []


def _run_length(values: Array, unit: float) -> int | None:
    """How many of the first rows add up to the next. Of several answers, the longest."""
    for most in (100, _LONGEST_RUN):
        head = values[:most]
        head = np.where(np.isnan(head), 0, head)
        sums, totals = np.cumsum(head[:-1]), head[1:]
        near = np.flatnonzero(np.abs(sums - totals) < _ROUNDING_SHARE * np.abs(totals))
        if len(near):
            # A sum that wanders about zero meets some row sooner or later.
            is_steady = 2 * np.abs(totals[near]) >= np.cumsum(np.abs(head))[near]
            near = near[is_steady & (np.abs(sums - totals)[near] <= unit * np.sqrt(near + 1))]
        if len(near) or len(values) <= most:
            break
    return int(near[-1]) + 1 if len(near) else None


def _weigh_runs(values: Array, rows: Array) -> Array:
    """The evidence of each row: NaN if it is no sum, and 0 if it is empty or a mere copy."""
    totals, unit = values[rows], _unit(values)
    body = np.nan_to_num(values)
    body[rows] = 0
    sizes = np.abs(body)
    # What has been summed at the top, at each of the rows, and at the bottom.
    sums, bulk, counts = (
        np.append(0, np.cumsum(_by_run(np.add, each, rows)))
        for each in (body, sizes, (body != 0).astype(float))
    )
    own = np.arange(1, len(rows) + 1)
    # The run just above, the one just below, the whole table, and several runs either way.
    spans = [(own - 1, own), (own, own + 1), (own * 0, own * 0 + len(rows) + 1)]
    above, below = (_nearest(sums, sums[own] + sign * totals) for sign in (-1, 1))
    spans += [(np.minimum(above, own), own), (own, np.maximum(below, own))]
    start, stop = np.array(spans).swapaxes(0, 1)
    count = counts[stop] - counts[start]
    terms = np.abs(totals) * count / (bulk[stop] - bulk[start])  # Fewer, where signs cancel.
    by_span = _weigh(totals, sums[stop] - sums[start], count, terms, unit)
    by_span[-2:][2 * terms[-2:] < count[-2:]] = np.nan
    weights = np.fmax.reduce(by_span)
    # Times and doses add up by design: 15, 30, 45, or 5, 10, 15, 30, 60.
    least = _by_run(np.fmin, np.where(body != 0, sizes, np.nan), rows)
    most = _by_run(np.fmax, sizes, rows)
    for step in (least[:-1], least[1:], most[:-1], most[1:]):
        steps = np.abs(totals) / step
        is_multiple = np.abs(steps - steps.round()) < np.where(steps < 2, _ROUNDING_SHARE, 1e-4)
        by_design = 2 * np.log10(np.fmax(steps / 2, 1))
        weights = np.where(is_multiple & (steps > 0.5), np.minimum(weights, by_design), weights)
    return np.where(np.isnan(totals), 0, weights)


def _weigh(
    totals: Array, sums: Array, count: Array | int, terms: Array | int, unit: float
) -> Array:
    """One row in n is as large as the n before it together, and must then match in every digit."""
    error = np.abs(totals - sums)
    allowed = np.minimum(unit * np.sqrt(count), _ROUNDING_SHARE * np.abs(totals))
    odds = _digits(totals, unit) * terms / (1 + 2 * np.round(error / unit))
    weights = np.where(np.greater(count, 1), np.log10(np.fmax(odds, 1)), 0)
    return np.where(error <= allowed + 1e-9 * np.abs(totals), weights, np.nan)


def _pooled(weights: Sequence[Array], columns: int) -> float:
    """A sum that recurs, down a column or in a copy of it, counts once."""
    distinct = {frozenset(each.round(6).tolist()) for each in weights}
    return sum(max(sum(each) - math.log10(columns), 0) for each in distinct)


def _by_run(reduction: np.ufunc, body: Array, rows: Array) -> Array:
    """Over each of the runs that `rows` divide a column into. `body` is neutral in those rows."""
    return reduction.reduceat(body, np.append(0, rows))


def _nearest(sums: Array, wanted: Array) -> Array:
    order = np.argsort(sums, kind="stable")
    middles = (sums[order][1:] + sums[order][:-1]) / 2
    return order[np.searchsorted(middles, wanted)]


def _unit(values: Array) -> float:
    """The last decimal place that the column is written to."""
    sample = np.append(values[:_SAMPLE], values[-_SAMPLE:])
    scaled = sample[np.isfinite(sample)] * 10.0 ** np.arange(_MOST_DECIMALS)[:, None]
    is_whole = (np.abs(scaled - scaled.round()) <= 1e-13 * np.abs(scaled)).all(axis=1)
    return float(10.0 ** -(int(is_whole.argmax()) if is_whole.any() else _MOST_DECIMALS))


def _digits(totals: Array, unit: float) -> Array:
    """Each as a whole number without its last zeros: round numbers add up far more easily."""
    whole = np.round(np.abs(np.nan_to_num(totals)) / unit).clip(1, 1e15).astype(np.int64)
    return np.asarray(whole / 10.0 ** (whole[:, None] % 10 ** np.arange(1, 16) == 0).sum(axis=1))
