"""Whether a fit with a `time` leaves residuals that follow each other."""

from contextlib import suppress

import numpy as np
from scipy import special

from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.model.time.history import meanings
from bayesd.inference.model.time.latent import Path
from bayesd.inference.statistics.forecasts import correlogram
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.timeline import Grid, Timeline, series_in, times_in
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import Autocorrelation, Caution

_LAGS, _FEWEST_PAIRS = 14, 10
# The chance of a false alarm. Half of it is spent on the first lag, where most dependence shows.
_LEVEL = 0.01
# A weaker correlation does little to any interval, however certain it is.
_SLIGHT = 0.08


def _cells(view: FitView) -> tuple[Array, Grid]:
    """Each row's cell. Uneven times count by their ranks."""
    table = view.model.table
    with suppress(InputError):
        return Timeline.of(table).cells, Timeline.of(table).grid
    times = times_in(table, str(table.time)).cells
    owners = series_in(table, table.series, len(times))[0]
    distinct, cells = np.unique(owners + 1j * times, return_inverse=True)
    counts = np.bincount(distinct.real.astype(int))
    return cells, Grid(0 * counts, counts - 1)


def autocorrelation(
    view: FitView, response: ResponseView, pit: Array
) -> tuple[Autocorrelation | None, list[Caution]]:
    """Tests the normal scores of a response's LOO-PIT values, with the rows of a step averaged.

    Returns None if the response is no one number at each time, or too few steps follow each other.
    """
    time = view.model.table.time
    if not time or response.value.rank or view.model.table[time].rows != response.rows:
        return None, []
    (cells, grid), counted = _cells(view), response.cases.counts > 0
    scores = special.ndtri(pit[counted].clip(1e-9, 1 - 1e-9))
    sums, counts = (np.bincount(cells[counted], own, grid.size) for own in (scores, None))
    with np.errstate(all="ignore"):
        found, pairs = correlogram(sums / np.sqrt(counts), grid.runs, _LAGS)
    if not (tested := np.flatnonzero((pairs >= _FEWEST_PAIRS) & np.isfinite(found))).size:
        return None, []
    z = found[tested] * np.sqrt(pairs[tested])
    # Where a latent process follows the data, rows that are left out lean against their neighbours.
    is_latent = bool(meanings(response.law.nodes, Path))
    chances = special.ndtr(-z) if is_latent else 2 * special.ndtr(-np.abs(z))
    chances *= np.r_[2, np.full(len(z) - 1, 2 * (len(z) - 1))]
    worst = int(np.argmin(np.where(np.abs(found[tested]) > _SLIGHT, chances, 2 + chances)))
    reply = Autocorrelation(by_lag=found.tolist(), p_value=min(1, chances.min()))
    lag, size = int(tested[worst]) + 1, found[tested[worst]]
    if chances[worst] > _LEVEL or abs(size) <= _SLIGHT:
        return reply, []
    return reply, [
        Caution(
            code="autocorrelation",
            message=f"The residuals of '{response.name}' have a correlation of {size:.2f} with "
            f"those {lag} step(s) before. So the rows are not the independent evidence that the "
            "model takes them for, and intervals and forecasts may be far off.",
            remedy=f"Add ar({spell(time)}) or rw({spell(time)}), or raise their order. For a "
            "pattern that repeats, add season().",
        )
    ]


def not_a_forecast(view: FitView) -> list[Caution]:
    """Returns the warning for a score that leaves rows out at random, if the fit has a time."""
    if not view.model.table.time:
        return []
    return [
        Caution(
            code="not_a_forecast",
            message="This scores each row with the help of later ones, so it does not measure how "
            "well the model forecasts.",
            remedy="Use /backtest, or /compare with the criterion 'backtest'.",
        )
    ]
