"""Draws from the prior."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, constant, substitute
from bayesd.inference.model.distributions.location_scale import HALF_NORMAL, NORMAL
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Variable
from bayesd.inference.tables.table import Table

_NEAR_ZERO = Distribution(NORMAL, {"mu": constant(0), "sigma": constant(2)})
_ABOVE_ZERO = Distribution(HALF_NORMAL, {"sigma": constant(2)})


def draw_prior(
    variables: Iterable[Variable],
    table: Table,
    count: int,
    rng: np.random.Generator,
    given: Values | None = None,
) -> dict[str, Array]:
    """Returns `count` draws of each variable from its prior, by ancestral sampling.

    A variable's parents come before it, or are `given`. A flat prior cannot be drawn from, so a
    normal one near zero stands in. That is good for starting points, and for nothing else.
    """
    draws: dict[str, Node] = {}
    for variable in variables:
        stand_in = _NEAR_ZERO if variable.prior.flat else _ABOVE_ZERO
        proper = variable if variable.prior.proper else replace(variable, prior=stand_in)
        draws[variable.name] = substitute([proper.draw()], draws)[0]
    values = Program(list(draws.values()), table)({"": np.empty(count), **(given or {})}, rng)
    return {name: value[0] for name, value in zip(draws, values, strict=True)}
