"""A posterior with its few discrete parameters summed out, and drawn afterwards."""

import math
from itertools import product
from typing import override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, or_impossible
from bayesd.inference.graph.nodes import Constant
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.target import Target

MOST_COMBINATIONS = 5000
_PAIRS_AT_ONCE = 4096


def finite_range(variable: Variable) -> range | None:
    """Returns the values that a discrete variable's entries can take; None without fixed bounds."""
    lower, upper = variable.prior.bounds()
    if not isinstance(lower, Constant) or not isinstance(upper, Constant):
        return None
    return range(int(lower.value.min()), int(upper.value.max()) + 1)


def can_enumerate(model: Model) -> bool:
    """Whether a model's discrete variables can be summed out.

    They must have at most `MOST_COMBINATIONS` joint values, and no continuous prior may depend on
    them.
    """
    discrete = {name: v for name, v in model.variables.items() if v.discrete}
    ranges = [(finite_range(variable), variable.node.size) for variable in discrete.values()]
    if any(values is None for values, _ in ranges):
        return False
    logs = (size * math.log(values.stop - values.start) for values, size in ranges if values)
    # A continuous prior that depends on a discrete value has no one set of coordinates.
    dependent = any(
        discrete.keys() & set(v.parents) for v in model.variables.values() if not v.discrete
    )
    return sum(logs) <= math.log(MOST_COMBINATIONS) and not dependent


class Enumerated(Target):
    """The marginal posterior of the continuous variables, for a model that `can_enumerate`.

    `weigh` draws the discrete variables from their exact distribution given each point.
    """

    is_graph = False

    def __init__(self, model: Model) -> None:
        continuous = [variable for variable in model.variables.values() if not variable.discrete]
        super().__init__(model, Space(continuous, model.table))
        discrete = [variable for variable in model.variables.values() if variable.discrete]
        grid = np.array(
            list(product(*(finite_range(v) or () for v in discrete for _ in range(v.node.size)))),
            dtype=float,
        )
        parts = np.split(
            grid, np.cumsum([variable.node.size for variable in discrete])[:-1], axis=1
        )
        self.combinations = len(grid)
        self._grid = {
            v.name: part.reshape(-1, *v.node.shape) for v, part in zip(discrete, parts, strict=True)
        }

    @property
    @override
    def hidden(self) -> int:
        return self.combinations

    @property
    @override
    def cost(self) -> float:
        return self.combinations * (super().cost if self.dimension else costs.ENUMERATED_VALUE)

    def _table(self, points: Array) -> Array:
        """The log density of each point, with each combination."""
        points = points if self.dimension else points[:1]
        table = np.empty(len(points) * self.combinations)
        for start in range(0, len(table), _PAIRS_AT_ONCE):
            pairs = np.arange(start, min(start + _PAIRS_AT_ONCE, len(table)))
            point, combination = np.divmod(pairs, self.combinations)
            values = {name: grid[combination] for name, grid in self._grid.items()}
            table[pairs] = self._program({POINT: points[point], **values})
        return or_impossible(table).reshape(len(points), -1)

    @override
    def _log_density(self, points: Array) -> Array:
        return logsumexp(self._table(points))

    @override
    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        table = self._table(points)
        density = logsumexp(table)
        below = np.cumsum(np.exp(table - density[:, None]), axis=1)[:, :-1]
        chosen = (below <= rng.random((len(points), 1))).sum(axis=1)
        return np.broadcast_to(density, len(points)), {
            n: grid[chosen] for n, grid in self._grid.items()
        }
