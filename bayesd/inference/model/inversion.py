"""Draws censored values given their bounds, by inverting the log of the tail, however far out."""

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program, Rows, from_data
from bayesd.inference.graph.nodes import Parameter, Position, RowInput
from bayesd.inference.model.laws import Censored
from bayesd.inference.model.model import Observation
from bayesd.inference.tables.table import Table

_TRIED = "\0tried"
# The log of a value's distance from its bound is bisected within this range, to 10 digits.
_LOG_REACH, _BISECTIONS = 700.0, 44


class _Turn(Position):
    """Each row's place among those that are evaluated, where a row may come more than once."""


class _CountedRows(Rows):
    def read(self, node: RowInput) -> Array:
        if isinstance(node, _Turn):
            return np.arange(self.length(node))[:, None]
        return super().read(node)


def draw_beyond(
    observation: Observation, table: Table, at: Array, draw: Values, rng: np.random.Generator
) -> Array:
    """Returns the rows `at` of a censored column, with each censored cell drawn from its tail.

    `draw` is one draw of the parameters. The values are on the column's own scale, and a cell that
    is not censored keeps its value.
    """
    law, shape = observation.law, observation.value.shape
    assert isinstance(law, Censored)
    bounds = from_data(observation.modelled, table, at)
    side = from_data(algebra.broadcast(algebra.apply("-", law.right, law.left), shape), table, at)
    tried = algebra.gather(Parameter(_TRIED, shape=bounds.shape), _Turn((), rows=observation.rows))
    rows = _CountedRows(table, at)
    # In a censored cell the density is the tail, which falls as the value moves outward.
    log_tail = Program([law.log_density(tried)], table, rows)

    def moved(log_distance: Array) -> Values:
        distance = np.floor(np.exp(log_distance)) if law.support.discrete else np.exp(log_distance)
        return {**draw, _TRIED: (bounds + side * distance)[None]}

    near, step = np.full(bounds.shape, -_LOG_REACH), 2 * _LOG_REACH
    wanted = log_tail(moved(near))[0][:, 0] - rng.standard_exponential(bounds.shape)
    for _ in range(_BISECTIONS):
        step /= 2
        near += step * (log_tail(moved(near + step))[0][:, 0] > wanted)
    value = observation.scale.inverse(tried) if observation.scale else tried
    return Program([value], table, rows)(moved(near))[0][:, 0]
