"""Default priors, scaled so that a change of units changes no conclusion."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.coding import CoefficientBlock
from bayesd.inference.formulas.covariates import Numeric
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.spelling import label_of

# A prior sd, in typical steps of the linear predictor for one typical change in the predictor.
WIDTH = 2.5
_INDICATOR_SPREAD = 0.5
# How much looser than the slopes' own priors the extrapolation to zero is.
_SLACK = 2


def prior_sd(
    block: CoefficientBlock, others: Sequence[CoefficientBlock], step: float, reach: float = 0
) -> Array:
    """Returns the default prior sd of a block's coefficients or group effects, in its `shape`.

    A coefficient is an effect where the other predictors are zero. Where the data lie far from
    there, as years do, it must make up for every term that extends it, so it is widened by them.
    `reach` is the `remoteness` of any such terms that are not among the `others`.
    """
    for other in others:
        if other.numerics and block.members < other.members:
            extra = [remoteness(v) for v in other.numerics if v not in block.members]
            reach = math.hypot(reach, math.prod(extra) if extra else 0)
    spreads = reduce(np.multiply.outer, map(typical_change, block.numerics), np.array(1.0))
    indicator = _INDICATOR_SPREAD if block.categories else 1
    return np.asarray(width(step, reach) / (spreads * indicator))


def width(step: float, reach: float) -> float:
    """Returns the prior sd of an effect that is taken this many typical changes from the data."""
    return WIDTH * step * math.hypot(1, _SLACK * reach)


def typical_change(numeric: Numeric) -> Array:
    """Returns its spread. A constant column stands in for an intercept, so there it is its size."""
    size = np.where(numeric.mean == 0, 1, np.abs(numeric.mean))
    return np.where(numeric.spread > 0, numeric.spread, size)


def standard_change(block: CoefficientBlock) -> Array:
    """Returns, in a block's `shape`, the change that would be 1 if its columns were standardised.

    That is a column's sd, whatever the others explain of it. Two values differ by their gap.
    """

    def of(numeric: Numeric) -> Array:
        cells = numeric.cells
        low, high = cells.min(axis=0), cells.max(axis=0)
        sizes = np.where(
            ((cells == low) | (cells == high)).all(axis=0), high - low, cells.std(axis=0)
        )
        return np.where(sizes > 0, sizes, 1).reshape(numeric.shape)

    return np.asarray(reduce(np.multiply.outer, map(of, block.numerics), np.array(1.0)))


def remoteness(numeric: Numeric) -> float:
    """Returns how many typical changes lie between the data and zero."""
    return float(np.linalg.norm(numeric.mean / typical_change(numeric)))


def scale_text(scale: Array | float) -> str:
    """Returns a scale, or a nested list of them, to the three figures that a weak prior needs.

    Raises `GraphError` for one outside 1e-150 to 1e150.
    """
    if np.ndim(scale):
        return f"[{', '.join(map(scale_text, np.asarray(scale)))}]"
    if not 1e-150 < scale < 1e150:
        raise GraphError("the data are too large or too small to scale a prior to; change units.")
    return label_of(float(f"{scale:.3g}"))


def normal_text(centre: float, scale: Array) -> str:
    """Returns a normal prior, with its centre rounded to the last figure of its least scale.

    Raises `GraphError` if the centre is not finite, or as `scale_text` does.
    """
    sd = scale_text(scale)
    if not math.isfinite(centre):
        raise GraphError("the data are too large to centre a prior on; change units.")
    digits = 2 - math.floor(math.log10(scale.min()))
    return f"Normal({label_of(round(float(centre), digits))}, {sd})"
