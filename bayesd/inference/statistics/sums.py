"""The standard error of a sum of scores over a sample."""

import numpy as np

from bayesd.inference.arrays import Array


def standard_error(totals: Array, counts: Array, groups: Array | None = None) -> float:
    """Returns the standard error of the sum of `totals`, or NaN if one unit was sampled.

    `totals` is each row's score over all of its `counts` cases. The sampled units are the cases or,
    given each row's group, the groups (a cluster-robust error).
    """
    with np.errstate(all="ignore"):
        deviations = totals - counts * totals.sum() / counts.sum()
        squares = np.square(deviations[counts > 0]) / counts[counts > 0]
        if groups is not None:
            squares = np.square(np.bincount(groups, deviations))
        units = sampled_units(counts, groups)
        return float(np.sqrt(squares.sum() * units / (units - 1))) if units > 1 else np.nan


def sampled_units(counts: Array, groups: Array | None) -> float:
    """Returns the number of cases or, given each row's group, of groups that hold a case."""
    return float(counts.sum() if groups is None else np.count_nonzero(np.bincount(groups, counts)))
