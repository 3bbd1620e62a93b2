"""Credible intervals."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.statistics.mixing import quantiles
from bayesd.schemas.results import IntervalQuery


def interval(ordered: Array, asked: IntervalQuery) -> Array:
    """Returns the equal-tailed or highest-density interval of each sorted row, as (rows, 2)."""
    if asked.interval == "eti":
        return quantiles(ordered, [(1 - asked.prob) / 2, (1 + asked.prob) / 2])
    size = ordered.shape[1]
    span = int(asked.prob * size)
    start = np.argmin(ordered[:, span:] - ordered[:, : size - span], axis=1)
    return np.take_along_axis(ordered, np.stack([start, start + span], axis=1), 1)
