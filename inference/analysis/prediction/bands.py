"""Draws, reduced to a mean, a spread and an interval."""

from collections.abc import Sequence

import numpy as np

from inference.analysis.summary import moments
from inference.arrays import Array
from inference.posterior import spread_places
from inference.statistics.intervals import interval
from inference.statistics.mixing import quantiles
from schemas.prediction import Band
from schemas.results import IntervalQuery


def bands(
    block: Array, asked: IntervalQuery, probabilities: Sequence[float] = (), kept: int = 0
) -> list[Band]:
    """One for each row of (rows, draws, *shape). Its fields have that shape."""
    rows, draws, *shape = block.shape
    ordered = np.array(np.moveaxis(block, 1, -1).reshape(-1, draws), float, order="C")
    ordered.sort(axis=1)
    with np.errstate(all="ignore"):
        table = np.column_stack([*moments(ordered), interval(ordered, asked)])
        if probabilities:
            table = np.column_stack([table, quantiles(ordered, list(probabilities))])
    table[np.isnan(ordered[:, -1])] = np.nan
    by_row = np.moveaxis(table.reshape(rows, *shape, -1), -1, 1).tolist()
    found = [Band(mean=row[0], sd=row[1], lower=row[2], upper=row[3]) for row in by_row]
    if probabilities:
        keys = [str(p) for p in probabilities]
        for band, row in zip(found, by_row, strict=True):
            band["quantiles"] = dict(zip(keys, row[4:], strict=True))
    if kept:
        for band, own in zip(found, block[:, spread_places(draws, kept)].tolist(), strict=True):
            band["draws"] = own
    return found
