"""The standard error of a sum of scores over a sample."""

import numpy as np

from bayesd.inference.arrays import Array


def standard_error(totals: Array, counts: Array, groups: Array | None = None) -> float:
    """`totals` is each row's score over all of its `counts` cases. One unit alone gives NaN.

    The units that were sampled are the cases or, given each row's group, the groups.
    """
    with np.errstate(all="ignore"):
        deviations = totals - counts * totals.sum() / counts.sum()
        squares = np.square(deviations[counts > 0]) / counts[counts > 0]
        if groups is not None:
            squares = np.square(np.bincount(groups, deviations))
        units = sampled_units(counts, groups)
        return float(np.sqrt(squares.sum() * units / (units - 1))) if units > 1 else np.nan


def sampled_units(counts: Array, groups: Array | None) -> float:
    return float(counts.sum() if groups is None else np.count_nonzero(np.bincount(groups, counts)))
