"""Draws from the prior."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from inference.arrays import Array, Values
from inference.model.distributions.continuous import HALF_NORMAL, NORMAL
from inference.model.evaluator import Program
from inference.model.graph import Node, constant, substitute
from inference.model.laws import Distribution
from inference.model.model import Variable
from inference.model.table import Table

_STAND_INS = {
    "Flat": Distribution(NORMAL, {"mu": constant(0), "sigma": constant(2)}),
    "HalfFlat": Distribution(HALF_NORMAL, {"sigma": constant(2)}),
}


def draw_prior(
    variables: Iterable[Variable],
    table: Table,
    count: int,
    rng: np.random.Generator,
    given: Values | None = None,
) -> dict[str, Array]:
    """Each variable given its parents, which come before it or are `given`.

    A flat prior cannot be drawn from, so a normal one near zero stands in. That is good for
    starting points, and for nothing else.
    """
    draws: dict[str, Node] = {}
    for variable in variables:
        proper = replace(variable, prior=_STAND_INS.get(variable.prior.name, variable.prior))
        draws[variable.name] = substitute([proper.draw()], draws)[0]
    values = Program(list(draws.values()), table)({"": np.empty(count), **(given or {})}, rng)
    return {name: value[0] for name, value in zip(draws, values, strict=True)}
