"""Default priors, scaled so that a change of units changes no conclusion."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.coding import Effect
from bayesd.inference.formulas.variables import Numeric
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.spelling import label_of

# A prior sd, in typical steps of the linear predictor for one typical change in the predictor.
WIDTH = 2.5
_INDICATOR_SPREAD = 0.5
# How much looser than the slopes' own priors the extrapolation to zero is.
_SLACK = 2


def prior_sd(effect: Effect, others: Sequence[Effect], step: float) -> Array:
    """Of a coefficient, or of a group effect: one for each column of its bases.

    A coefficient is an effect where the other predictors are zero. Where the data lie far from
    there, as years do, it must make up for every term that extends it, so it is widened by them.
    """
    reach = 0.0
    for other in others:
        if other.numerics and effect.members < other.members:
            extra = [_remoteness(v) for v in other.numerics if v not in effect.members]
            reach = math.hypot(reach, math.prod(extra) if extra else 0)
    spreads = reduce(np.multiply.outer, map(_spread, effect.numerics), np.array(1.0))
    indicator = _INDICATOR_SPREAD if effect.categories else 1
    return np.asarray(WIDTH * step * math.hypot(1, _SLACK * reach) / (spreads * indicator))


def _spread(numeric: Numeric) -> Array:
    """A constant column stands in for an intercept, so its size is its spread."""
    size = np.where(numeric.mean == 0, 1, np.abs(numeric.mean))
    return np.where(numeric.spread > 0, numeric.spread, size)


def _remoteness(numeric: Numeric) -> float:
    """How many typical changes lie between the data and zero."""
    return float(np.linalg.norm(numeric.mean / _spread(numeric)))


def scale_text(scale: Array | float) -> str:
    """To three figures, which is all that a weak prior needs."""
    if np.ndim(scale):
        return f"[{', '.join(map(scale_text, np.asarray(scale)))}]"
    if not 1e-150 < scale < 1e150:
        raise GraphError("the data are too large or too small to scale a prior to; change units.")
    return label_of(float(f"{scale:.3g}"))


def normal_text(centre: float, scale: Array) -> str:
    sd = scale_text(scale)
    if not math.isfinite(centre):
        raise GraphError("the data are too large to centre a prior on; change units.")
    digits = 2 - math.floor(math.log10(scale.min()))
    return f"Normal({label_of(round(float(centre), digits))}, {sd})"
