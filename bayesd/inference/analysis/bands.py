"""Draws, reduced to a mean, a spread and an interval."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.statistics import psis
from bayesd.inference.statistics.circular import direction, unwrapped
from bayesd.inference.statistics.intervals import interval
from bayesd.inference.statistics.mixing import quantiles
from bayesd.schemas.prediction import Band
from bayesd.schemas.results import Caution, IntervalQuery

FIGURES = ("mean", "sd", "median", "lower", "upper")


def describe(
    draws: Array,
    asked: IntervalQuery,
    probabilities: Sequence[float] = (),
    *,
    open_ended: bool = False,
    circular: bool = False,
) -> Array:
    """Sorts each row of (rows, draws) in place, and returns its `FIGURES` and then its quantiles.

    Of `open_ended` draws, the mean and sd are NaN where a tail is too heavy to estimate them.
    `circular` draws have their circular mean, and are first moved by whole turns to within π of it.
    """
    if circular:
        draws[:] = unwrapped(draws, 1)
    draws.sort(axis=1)
    size, least, most = draws.shape[1], draws[:, 0], draws[:, -1]
    table = np.empty((len(draws), len(FIGURES) + len(probabilities)))
    with np.errstate(all="ignore"):
        # A constant's sum would round, and leave it an sd.
        table[:, 0] = np.where(least == most, least, draws.sum(axis=1) / size)
        deviations = draws - table[:, :1]
        table[:, 1] = np.sqrt(np.vecdot(deviations, deviations) / (size - 1))
        table[:, 2] = draws[:, (size - 1) // 2] / 2 + draws[:, size // 2] / 2
        table[:, 3:5] = interval(draws, asked)
        if probabilities:
            table[:, 5:] = quantiles(draws, list(probabilities))
        if circular:
            table[:, 0] = direction(draws, 1)
        if open_ended:
            table[psis.lacks_mean(draws, table[:, 1]), :2] = np.nan
    table[np.isnan(most)] = np.nan
    return table


def bands(
    block: Array,
    asked: IntervalQuery,
    probabilities: Sequence[float] = (),
    kept: int = 0,
    *,
    open_ended: bool = False,
    circular: bool = False,
) -> list[Band]:
    """Returns a band for each row of (rows, draws, *shape), whose fields have that shape.

    Each holds `kept` of its draws. The block may be left sorted.
    """
    rows, draws, *shape = block.shape
    samples = block[:, spread_places(draws, kept)].tolist() if kept else []
    by_cell = np.ascontiguousarray(block.reshape(rows, draws, -1).swapaxes(1, 2), float)
    table = describe(
        by_cell.reshape(-1, draws), asked, probabilities, open_ended=open_ended, circular=circular
    )
    fields = table.shape[1]
    by_row = table.reshape(rows, -1, fields).swapaxes(1, 2).reshape(rows, fields, *shape).tolist()
    found: list[Band] = [
        {"mean": r[0], "sd": r[1], "median": r[2], "lower": r[3], "upper": r[4]} for r in by_row
    ]
    if probabilities:
        keys = [str(p) for p in probabilities]
        for band, row in zip(found, by_row, strict=True):
            band["quantiles"] = dict(zip(keys, row[len(FIGURES) :], strict=True))
    if kept:
        for band, own in zip(found, samples, strict=True):
            band["draws"] = own
    return found


def no_mean(fact: str) -> Caution:
    """Returns the warning that states this fact about a missing mean, with its likely causes."""
    return Caution(
        code="undefined",
        message=f"{fact}: its tails are too heavy, or some draws leave an argument outside its "
        "domain.",
        remedy="For heavy tails, use the median and the interval. Otherwise check the rows, and "
        "use a link (exp, invlogit) that keeps each argument in its domain.",
    )
