"""How far predictors vary, which sets the scale of their default priors.

Every row counts by its weight, so neither the order of the rows nor their form (written out, or as
a frequency table) makes a difference.
"""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.arrays import Array

_BLOCK_CELLS = 2**20
# Eigenvalues of a correlation matrix below these are rounding errors: of its entries, and of what
# is left of them once the groups' part has been subtracted.
_NULL, _NULL_WITHIN = 1e-14, 1e-10


def mean_and_sd(values: Array, weights: Array) -> tuple[float, float]:
    """Returns the weighted mean and sd, with the total weight as the variance's divisor."""
    total = weights.sum()
    mean = weights @ values / total
    return float(mean), float(np.sqrt(weights @ np.square(values - mean) / total))


def mean_and_spread(column: Array, weights: Array) -> tuple[float, float]:
    """Returns a column's weighted mean, and its sd or, if it has two values, half their gap."""
    column = np.ascontiguousarray(column)
    mean, sd = mean_and_sd(column, weights)
    held = column if weights.all() else column[weights > 0]
    least, most = held.min(), held.max()
    # A rare indicator has a tiny sd, which would leave its coefficient all but no prior.
    return mean, (most - least) / 2 if ((held == least) | (held == most)).all() else sd


def variance_inflation(
    blocks: Sequence[Array], weights: Array, groupings: Sequence[Array]
) -> list[Array]:
    """Returns each column's variance over the part of it that the others leave unexplained.

    `blocks` have the axes (rows, columns). The first result is over all rows. One follows for each
    grouping, given as each row's code, in which the groups' means explain their part too. What is
    explained exactly, as a duplicate or a predictor of whole groups is, counts as not explained.
    """
    shares = weights / weights.sum()
    means = np.concatenate([shares @ block for block in blocks])
    covariance = np.zeros((len(means), len(means)))
    step = max(1, _BLOCK_CELLS // len(means))
    for rows in (slice(at, at + step) for at in range(0, len(shares), step)):
        centred = np.hstack([block[rows] for block in blocks]) - means
        covariance += (centred.T * shares[rows]) @ centred
    sds = np.sqrt(covariance.diagonal())
    # A constant's mean rounds, which would leave it an sd.
    units = np.where(sds > 1e-13 * np.abs(means), 1 / sds, 0)
    found = [np.maximum(_inverse_diagonal(covariance, units, _NULL), 1)]
    for codes in groupings:
        columns = zip((column for block in blocks for column in block.T), means, strict=True)
        sums = np.array([np.bincount(codes, shares * (column - mean)) for column, mean in columns])
        between = (sums / np.maximum(np.bincount(codes, shares), 1e-300)) @ sums.T
        within = _inverse_diagonal(covariance - between, units, _NULL_WITHIN)
        found.append(np.maximum(within, found[0]))
    return found


def _inverse_diagonal(covariance: Array, units: Array, null: float) -> Array:
    sizes, directions = np.linalg.eigh(np.nan_to_num(covariance * np.outer(units, units)))
    return np.asarray(directions**2 @ np.where(sizes > null * max(1, sizes[-1]), 1 / sizes, 0))
