"""Whether some rows of a table are the sums of others, and how unlikely that is by chance.

Evidence is in decimal digits: 3 means that ordinary data would add up so at most about once in a
thousand tables. Missing numbers are NaN, and `rows` are ascending places in the columns.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bayesd.inference.arrays import Array

_SAMPLE = 200
_MOST_DECIMALS = 9
_ROUNDING_SHARE = 0.002
"""A total of rounded numbers may be off by their rounding, but by no more than this share."""
_MANY_VALUES = 20
_LONGEST_RUN = 20_000
"""Of the rows that add up to a subtotal which nothing else marks."""


def evidence_of_sums(columns: Sequence[Array], rows: Array) -> float:
    """That each of `rows` is the sum of a run of the other rows, above or below it.

    A column counts only if all of them add up in it. Others may hold years, rates or means.
    """
    weights = [_weigh_runs(values, rows) for values in columns]
    return _pooled([each for each in weights if not np.isnan(each).any()], len(columns))


def add_up(columns: Sequence[Array], rows: Array) -> bool:
    """Whether `rows` all add up in some column, however likely that is with numbers so small."""
    for values in columns:
        totals = values[rows]
        is_varied = len(rows) == 1 or np.ptp(totals) > 0
        if is_varied and totals.max() > 5 and not np.isnan(_weigh_runs(values, rows)).any():
            return True
    return False


def share_of_sums(columns: Sequence[Array], rows: Array) -> float:
    """How many of `rows` plainly add up, in the column in which most do."""
    return max((float(np.mean(_weigh_runs(values, rows) > 2)) for values in columns), default=0)


def evidence_of_margins(columns: Sequence[Array], rows: Array) -> float:
    """That `rows` together come to as much as all others, as the margins of a cross table do."""
    weights = []
    for values in columns:
        others = np.delete(values, rows)
        # In a balanced design, groups have equal sums of their doses, or codes of 1, 2 and 3.
        is_varied = len(np.unique(values[rows])) > min(len(rows) / 2, _MANY_VALUES)
        if len(others) >= 2 * len(rows) > 2 and is_varied:
            totals, sums = np.nansum(values[rows])[None], np.nansum(others)[None]
            terms = len(others) // len(rows)
            odds = _digits(totals, unit := _unit(values)) * terms
            weights.append(_weigh(totals, sums, np.array(len(others)), odds, unit))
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


def subtotals(values: Array) -> Iterator[int]:
    """From the top, each row that adds up all since the one before, for as long as there is one."""
    unit, start = _unit(values), 0
    while True:
        # A total of subtotals may stand between one group and the next.
        for top in range(start, start + (3 if start else 1)):
            if (length := _run_length(values[top:], unit)) is not None:
                break
        else:
            return
        yield top + length
        start = top + length + 1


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
    odds = _steps(totals, np.where(body != 0, sizes, np.nan), rows, unit) * terms
    by_span = _weigh(totals, sums[stop] - sums[start], count, odds, unit)
    by_span[-2:][2 * terms[-2:] < count[-2:]] = np.nan
    return np.where(np.isnan(totals), 0, np.fmax.reduce(by_span))


def _steps(totals: Array, sizes: Array, rows: Array, unit: float) -> Array:
    """How many steps each total has, of the coarsest scale that it shares with a run beside it.

    Round numbers add up easily, and times and doses do by design: 15, 30, 45, or 5, 10, 15, 30, 60.
    """
    size, whole = np.abs(totals), _whole(totals, unit)
    extremes = _by_run(np.fmin, sizes, rows), _by_run(np.fmax, sizes, rows)
    steps = whole.astype(float)
    for side in (slice(None, -1), slice(1, None)):
        least, most = (each[side] for each in extremes)
        shared = np.gcd(whole, np.gcd(_whole(least, unit), _whole(most, unit)))
        steps = np.minimum(steps, whole / shared)
        multiples = np.array([size, most]) / least  # A step of 1/49 has no exact decimals.
        is_multiple = (np.abs(multiples - multiples.round()) < 1e-4).all(axis=0)
        steps = np.where(is_multiple, np.minimum(steps, size / least), steps)
        is_echo = np.isclose(size / most, [[1], [2]]).any(axis=0)
        steps = np.where(is_echo, np.minimum(steps, 1), steps)
    return steps


def _weigh(totals: Array, sums: Array, count: Array, odds: Array, unit: float) -> Array:
    """One row in n is as large as n others together, and must then match them to the last step."""
    error = np.abs(totals - sums)
    allowed = np.minimum(unit * np.sqrt(count), _ROUNDING_SHARE * np.abs(totals))
    weights = np.log10(np.fmax(odds / (1 + 2 * np.round(error / unit)), 1)) * (count > 1)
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


def _whole(values: Array, unit: float) -> Array:
    return np.round(np.abs(np.nan_to_num(values)) / unit).clip(1, 1e15).astype(np.int64)


def _digits(totals: Array, unit: float) -> Array:
    """Each as a whole number without its last zeros: round numbers add up far more easily."""
    whole = _whole(totals, unit)
    return np.asarray(whole / 10.0 ** (whole[:, None] % 10 ** np.arange(1, 16) == 0).sum(axis=1))
