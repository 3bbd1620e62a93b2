"""The method of moments for a population of group means, where that has a closed form.

Each group's mean has a known variance given its effect, so the spread between groups tells the
population's. For normal means that is DerSimonian and Laird's (1986) estimator or, if the rows'
own variance is unknown, that of the analysis of variance. Rates take the same equation.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import Codes, Node, parameters_of, walk_rows
from bayesd.inference.model.distributions.continuous import BETA, GAMMA
from bayesd.inference.model.distributions.discrete import BERNOULLI, BINOMIAL, POISSON
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Model, Observation, Variable

_PAIRS = {(NORMAL, NORMAL), (BETA, BINOMIAL), (BETA, BERNOULLI), (GAMMA, POISSON)}


def moment_estimates(model: Model, start: Values) -> dict[str, float] | None:
    """Returns the two hyperparameters that give the population its estimated mean and variance.

    `start` holds one draw of every variable, near the estimates. Returns None
    unless the model is normal-normal, beta-binomial or gamma-Poisson, with no predictors, or if no
    values in their range give those moments.
    """
    if not (found := _parts(model)):
        return None
    observation, effect, groups, names = found

    def computed(nodes: Sequence[Node], point: Array, level: float = 0) -> list[Array]:
        values = {**start, **dict(zip(names, np.reshape(point, (2, 1)), strict=True))}
        values[effect.name] = np.full((1, *effect.node.shape), level)
        return [own.ravel() for own in Program(nodes, model.table)(values)]

    mean, first = observation.law.mean(), np.array([start[name].item() for name in names])
    offset, one, half = (computed([mean], first, level)[0] for level in (0, 1, 0.5))
    sizes, is_normal = one - offset, effect.prior.traits.gaussian
    is_plain = np.allclose(half, offset + sizes / 2) and np.ptp(offset) == 0
    if not is_plain or (np.ptp(sizes) > 0 if is_normal else offset.any()):
        return None
    if any(np.ptp(each) > 0 for each in computed(effect.prior.nodes, first)):
        return None
    with np.errstate(all="ignore"):
        wanted = _moments(model, observation, effect, groups, sizes)

        def population(point: Array) -> Array:
            """Its mean and sd, on the scale of the rows' means."""
            a, b = (own[0] for own in computed(effect.prior.nodes, point))
            if not is_normal:
                return _mean_and_sd(effect, a, b)
            centre, above = (computed([mean], point, level)[0][0] for level in (a, a + b))
            return np.array([centre, above - centre])

        return _solved(population, wanted, first, [model.variables[name] for name in names])


def _parts(model: Model) -> tuple[Observation, Variable, Array, list[str]] | None:
    """The one observation, the effect that is its mean, each row's group, and the two unknowns."""
    effects = [each for each in model.variables.values() if each.prior_by_row]
    if len(model.observations) != 1 or len(effects) != 1 or model.potentials:
        return None
    [observation], [effect] = model.observations.values(), effects
    laws = (effect.prior, observation.law)
    families = tuple(law.family for law in laws if isinstance(law, Distribution))
    if families not in _PAIRS or effect.node.rank != 1 or observation.value.rank:
        return None
    centres, spreads = observation.law.nodes, []
    if effect.prior.traits.gaussian:
        centres, spreads = centres[:1], centres[1:]
    read = {*parameters_of(*centres), *effect.parents}
    names = [name for name in model.variables if name in read and name != effect.name]
    if [model.variables[name].node.shape for name in names] != [(), ()]:
        return None
    if any(each.varies and each.rows for each in spreads) or read & {*parameters_of(*spreads)}:
        return None
    indices = {n.columns: n for n in walk_rows(centres) if isinstance(n, Codes)}
    own = [each for each in indices.values() if each.factor == effect.node.factors[-1]]
    return (observation, effect, own[0].read(model.table), names) if len(own) == 1 else None


def _moments(
    model: Model, observation: Observation, effect: Variable, groups: Array, sizes: Array
) -> Array:
    """The population's mean and sd. The sd is 0 if the groups differ by no more than chance."""
    table, is_normal = model.table, effect.prior.traits.gaussian
    values, counts = from_data(observation.modelled, table), observation.weights_in(table)
    counts = np.broadcast_to(counts, len(values))
    spread, values = observation.law.nodes[-1], np.where(counts > 0, values, 0)
    if is_normal:
        sizes = np.ones(1) if spread.varies else from_data(spread, table) ** -2.0
        values = values * sizes
    totals, weights = (np.bincount(groups, counts * each) for each in (values, sizes))
    means, held = totals / weights, weights > 0
    within = np.nansum(counts * (values - means[groups]) ** 2) / (counts.sum() - held.sum())
    means, weights = means[held], weights[held]
    mean, freedom = np.average(means, weights=weights), len(means) - 1
    between = weights @ (means - mean) ** 2
    gain = weights.sum() - weights @ weights / weights.sum()
    if is_normal:
        noise = within if spread.varies else 1
        variance = np.maximum(0, (between - freedom * noise) / gain)
        return np.array(
            [np.average(means, weights=1 / (variance + noise / weights)), variance**0.5]
        )
    if effect.prior.support.upper is None:
        return np.array([mean, np.maximum(0, (between - freedom * mean) / gain) ** 0.5])
    variance = (between - freedom * mean * (1 - mean)) / (gain - freedom)
    return np.array([mean, np.maximum(0, variance) ** 0.5])


def _mean_and_sd(effect: Variable, alpha: float, beta: float) -> Array:
    if effect.prior.support.upper is None:
        return np.array([alpha / beta, np.sqrt(alpha) / beta])
    mean = alpha / (alpha + beta)
    return np.array([mean, np.sqrt(mean * (1 - mean) / (alpha + beta + 1))])


def _solved(
    population: Callable[[Array], Array], wanted: Array, first: Array, variables: Sequence[Variable]
) -> dict[str, float] | None:
    """However the statements write the population in terms of its hyperparameters."""
    unit = wanted[1] or population(first)[1]
    point = optimize.root(lambda at: (population(at) - wanted) / unit, first).x
    if not np.allclose(population(point), wanted, rtol=0, atol=1e-6 * unit):
        return None
    found = {}
    for variable, value in zip(variables, point.tolist(), strict=True):
        least = variable.prior.support.lower
        is_zero = least is not None and not wanted[1] and abs(value - least) < 1e-6 * unit
        if not (is_zero or variable.prior.support.contains(np.array(value))):
            return None
        found[variable.name] = least if least is not None and is_zero else value
    return found
