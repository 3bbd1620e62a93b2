"""Warns where a model's chance of an extra zero ignores a predictor that the zeros follow.

The mean is then `psi` times that of the other values, with the wrong `psi` in each arm.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import is_number
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import (
    Apply,
    Codes,
    Node,
    Numbers,
    Parameter,
    columns_of,
    constant,
    parameters_of,
    walk_rows,
)
from bayesd.inference.model.laws import Distribution, Law
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.tables.factors import combinations
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

# The chance of a false warning, shared among the predictors.
_SURPRISE = 0.002
_DRAWS = 16


@dataclass(frozen=True)
class _Part:
    """An argument that is the chance of some values, and the values among which it chooses."""

    chance: Node
    words: str
    event: tuple[float, ...]
    among: tuple[float, ...] = ()
    """All, if there are none."""


def check(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a warning for each chance of zeros or ones that lacks a predictor they follow."""
    found = []
    for observation in model.observations.values():
        for key, part in _parts(observation.law).items():
            if names := listing(_followed(model, observation, part, posterior)):
                own = _users_name(model, part.chance).removeprefix(f"{observation.name}_") or key
                found.append(
                    Caution(
                        code="varying_zeros",
                        message=f"The {part.words} of '{observation.name}' differ by {names} more "
                        f"than the model allows, as {own} does not depend on that. Means and "
                        "effects may be wrong, even in their sign, and their intervals too narrow.",
                        remedy=f"Model {own} with {names} too. In a formula, add {own} ~ ... with "
                        "the terms of the mean, group terms included.",
                    )
                )
    return found


def _parts(law: Law) -> dict[str, _Part]:
    given = law.arguments if isinstance(law, Distribution) else {}
    if "coi" in given:
        return {
            "psi": _Part(given["psi"], "zeros and ones", (0, 1)),
            "coi": _Part(given["coi"], "shares of ones among the zeros and ones", (1,), (0, 1)),
        }
    return {"psi": _Part(given["psi"], "zeros", (0,))} if "psi" in given else {}


def _users_name(model: Model, chance: Node) -> str:
    """What the statements call a chance or its complement; nothing if they give it no name."""
    if isinstance(chance, Apply) and chance.operation == "-" and is_number(chance.operands[0], 1):
        chance = chance.operands[1]
    if named := [name for name, node in model.derived.items() if node is chance]:
        return named[0].rstrip("_")  # A formula adds these where a column has the name.
    parameters = parameters_of(chance)
    is_own = isinstance(chance, Parameter) or (
        len(parameters) == 1 and "_Intercept" in parameters[0]
    )
    return parameters[0].removesuffix("_Intercept") if is_own else ""


def _followed(
    model: Model, observation: Observation, part: _Part, posterior: Posterior
) -> list[str]:
    table, law = model.table, observation.law
    if observation.value.rank or not (designs := dict(_left_out(model, observation, part.chance))):
        return []
    y, draws = from_data(observation.modelled, table), posterior.spread(_DRAWS, model.variables)

    def mass(values: tuple[float, ...]) -> Array:
        program = Program([law.log_density(constant(value)) for value in values], table)
        return np.asarray(sum(np.exp(each).mean(axis=1) for each in program(draws)))

    chances = mass(part.event)
    if part.among:
        chances = np.isin(y, part.among) * chances / mass(part.among)
    residuals: Array = np.isin(y, part.event) - chances
    variances = chances * (1 - chances)
    weights = observation.weights_in(table)
    counts, sizes = (weights, 1) if observation.frequencies else (1, weights)
    return [
        name
        for name, (groups, cells) in designs.items()
        if _p_value(groups, cells * sizes, counts, residuals, variances) < _SURPRISE / len(designs)
    ]


def _left_out(
    model: Model, observation: Observation, chance: Node
) -> Iterator[tuple[str, tuple[Array, Array]]]:
    """For each predictor that a chance lacks: the group of each row, and its centred value."""
    known, ones = set(columns_of(chance)), np.ones(observation.rows)
    for node in walk_rows(observation.law.nodes):
        if isinstance(node, Codes | Numbers) and not node.rank and {*columns_of(node)} - known:
            if isinstance(node, Codes):
                yield ":".join(node.columns), (combinations(model.table, node.columns)[0], ones)
            elif np.ptp(cells := node.read(model.table)):
                yield node.columns[0], (0 * ones.astype(int), (cells - cells.mean()) / cells.std())


def _p_value(
    groups: Array, x: Array, counts: Array | int, residuals: Array, variances: Array
) -> float:
    """The score test's p-value: the groups' summed squared scores, as a scaled chi-square."""
    scores = np.bincount(groups, counts * x * residuals)
    spreads = np.bincount(groups, counts * x**2 * variances)
    mean = spreads.sum()
    variance = 2 * spreads @ spreads + np.sum(counts * x**4 * variances * (1 - 6 * variances))
    with np.errstate(all="ignore"):
        return float(special.chdtrc(2 * mean**2 / variance, 2 * mean * scores @ scores / variance))
