"""Warns where a model's chance of an extra zero ignores a predictor that the zeros follow.

The mean is then `psi` times that of the other values, with the wrong `psi` in each arm.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import Codes, Numbers, columns_of, constant, walk_rows
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.tables.factors import combinations
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

# The chance of a false warning, shared among the predictors.
_SURPRISE = 0.002
_DRAWS = 16


def check(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a warning for each response whose zeros follow a predictor that its `psi` lacks."""
    found = []
    for observation in model.observations.values():
        law = observation.law
        has_zeros = isinstance(law, Distribution) and "psi" in law.family.arguments
        if has_zeros and (names := _followed(model, observation, posterior)):
            found.append(
                Caution(
                    code="varying_zeros",
                    message=f"The zeros of '{observation.name}' differ by {listing(names)} more "
                    "than the model allows, as psi does not depend on that. Means and effects may "
                    "be wrong, even in their sign, and their intervals too narrow.",
                    remedy=f"Model psi with {listing(names)} too. In a formula, add psi ~ ... with "
                    "the terms of the mean, group terms included.",
                )
            )
    return found


def _followed(model: Model, observation: Observation, posterior: Posterior) -> list[str]:
    table, law = model.table, observation.law
    if observation.value.rank or not (designs := dict(_left_out(model, observation))):
        return []
    program = Program([law.log_density(constant(0))], table)
    chances = np.exp(program(posterior.spread(_DRAWS, model.variables))[0]).mean(axis=1)
    residuals = (from_data(observation.modelled, table) == 0) - chances
    variances = chances * (1 - chances)
    weights = observation.weights_in(table)
    counts, sizes = (weights, 1) if observation.frequencies else (1, weights)
    return [
        name
        for name, (groups, cells) in designs.items()
        if _p_value(groups, cells * sizes, counts, residuals, variances) < _SURPRISE / len(designs)
    ]


def _left_out(model: Model, observation: Observation) -> Iterator[tuple[str, tuple[Array, Array]]]:
    """For each predictor that psi lacks: the group of each row, and its centred value."""
    psi, *others = observation.law.nodes
    known, ones = set(columns_of(psi)), np.ones(observation.rows)
    for node in walk_rows(others):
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
