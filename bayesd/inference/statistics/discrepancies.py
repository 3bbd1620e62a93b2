"""Test statistics of data sets, which may be too long to hold at once."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.arrays import Array


def tally(cells: Array, weights: Array | None = None) -> Array:
    """Returns the sums that `statistics` needs of a run of cells, of shape (7, data sets).

    Each column of `cells` is a data set. Weights are positive, with a mean of 1 over all runs.
    """
    counts = np.ones(len(cells)) if weights is None else weights
    total = counts @ cells
    centred = cells - total / counts.sum()
    squares = np.square(centred)
    return np.stack(
        [
            np.full(len(total), counts.sum()),
            total,
            counts @ squares,
            counts @ np.multiply(squares, centred, out=squares),
            cells.min(axis=0),
            cells.max(axis=0),
            counts @ (cells == 0),
        ]
    )


def statistics(tallies: Sequence[Array]) -> dict[str, Array]:
    """Returns each data set's mean, sd, min, max, skewness and share of zeros, by name.

    It combines the tallies of all runs. Each run's moments are about its own mean, so that a large
    offset costs no digits.
    """
    counts, totals, squares, cubes, least, most, zeros = np.stack(tallies, axis=1)
    count, lowest, highest = counts.sum(axis=0), least.min(axis=0), most.max(axis=0)
    mean = totals.sum(axis=0) / count
    shift = totals / counts - mean
    second = np.where(lowest == highest, 0, (squares + counts * shift**2).sum(axis=0))
    third = (cubes + shift * (3 * squares + counts * shift**2)).sum(axis=0)
    return {
        "mean": mean,
        "sd": np.sqrt(second / (count - 1)),
        "min": lowest,
        "max": highest,
        "skewness": np.where(second > 0, third * np.sqrt(count) / second**1.5, np.nan),
        "zeros": zeros.sum(axis=0) / count,
    }
