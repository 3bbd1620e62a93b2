"""Censored values are only bounds. Taken at face value, they make a right model look wrong."""

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.cases import or_all
from bayesd.inference.analysis.outcomes import new_outcome, observed_outcome
from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.model.inversion import draw_beyond
from bayesd.inference.model.laws import Censored
from bayesd.inference.model.model import Observation

# Censored cells times draws that are spent on finding values beyond the bounds; the draws' range.
_ENTRIES = 2**22
_DRAWS = (30, 1000)


def sides(fit: Fit, observation: Observation) -> Array:
    """For each cell: 1 if its value is at least the one recorded, -1 if at most, and else 0."""
    law, shape = observation.law, (observation.rows, *observation.value.shape)
    if not isinstance(law, Censored):
        return np.zeros(shape, dtype=int)
    right, left = (
        np.broadcast_to(from_data(algebra.broadcast(flag, shape[1:]), fit.model.table), shape)
        for flag in (law.right, law.left)
    )
    return np.where(right, 1, np.where(left, -1, 0))


def completed(
    fit: Fit, observation: Observation, rng: np.random.Generator, rows: Array | None = None
) -> Array:
    """The observed values, in all rows or in these, each censored one drawn given its bound.

    Where no simulated value passes the bound, the tail is inverted.
    """
    table, side = fit.model.table, sides(fit, observation)[or_all(rows)]
    values = observed_outcome(observation, table, rows)
    if not len(at := np.unique(np.nonzero(side)[0])):
        return values

    def first_beyond(run: slice, simulated: Array) -> Array:
        bound, toward = values[at[run]], side[at[run], None]
        beyond = (toward != 0) & (toward * (simulated - bound[:, None]) >= 0)
        chosen = np.take_along_axis(simulated, beyond.argmax(axis=1, keepdims=True), 1)[:, 0]
        return np.where(beyond.any(axis=1), chosen, np.where(toward[:, 0], np.nan, bound))

    draws = fit.posterior.spread(int(np.clip(_ENTRIES // side[at].size, *_DRAWS)))
    fitted = at if rows is None else rows[at]
    found = map_fitted_rows(
        [new_outcome(observation)], table, draws, first_beyond, at=fitted, rng=rng
    )
    values[at] = np.concatenate(found)
    if len(far := np.unique(np.nonzero(np.isnan(values[at]))[0])):
        values[at[far]] = draw_beyond(observation, table, fitted[far], fit.posterior.spread(1), rng)
    return values
