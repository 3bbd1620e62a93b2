"""The mean of a response in each row and draw, on the scale of its own column."""

from dataclasses import replace

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import merge_rows
from bayesd.inference.graph.nodes import Apply, Constant, Node, constant
from bayesd.inference.model.distributions.domains import REAL, VECTOR
from bayesd.inference.model.laws import Censored, Distribution, Law, Mixture
from bayesd.inference.model.model import Observation, Scale

# The factor c of each scale whose inverse is exp(c z), give or take a constant.
_RATES = {"log": 1.0, "log1p": 1.0, "log10": float(np.log(10))}
# Rows times draws that are spent on a posterior mean by row, and the draws that it gets at least.
_MEAN_ENTRIES = 2**18
_FEWEST_DRAWS = 64


def expected(observation: Observation) -> Node:
    """NaN where there is no mean. A symmetric law's centre counts as one, whatever its tails."""
    return in_every_row(_mean(uncensored(observation.law), observation.scale), observation.value)


def is_nominal(observation: Observation) -> bool:
    """Whether its values are unordered categories, whose codes have no mean worth showing."""
    return observation.law.traits.categories == "nominal"


def is_open_ended(observation: Observation) -> bool:
    """Whether its values have no upper bound, so that their tail may be too heavy for a mean."""
    is_share = observation.scale is not None and observation.scale.operation == "logit"
    return not (is_share or observation.law.bounds()[1] or trials_of(observation))


def trials_of(observation: Observation) -> Node | None:
    """The number of trials, for a response that counts successes out of a known number."""
    counts = (each.node for each in observation.law.inputs() if each.name == "n")
    trials = next(counts, None) if observation.law.support.discrete else None
    return trials if trials and not trials.varies and not trials.rank else None


def per_trial(observation: Observation) -> Observation:
    """The response of a single trial, if it has trials."""
    trials = trials_of(observation)
    law = observation.law.changed(lambda node, _: constant(1) if node is trials else node)
    return replace(observation, law=law)


def uncensored(law: Law) -> Law:
    return law.base if isinstance(law, Censored) else law


def in_every_row(node: Node, like: Node) -> Node:
    """The value in the rows and the shape of a response, without reading that response."""
    node = algebra.broadcast(node, like.shape)
    if node.rows:
        return node
    return Apply(
        "reshape",
        {"rank": node.rank, "to": node.shape},
        shape=node.shape,
        rows=like.rows,
        operands=(node,),
        varies=True,
    )


def _mean(law: Law, scale: Scale | None) -> Node:
    if isinstance(law, Mixture) and not law.event:
        shares = (algebra.select(law.weights, k) for k in range(len(law.components)))
        parts = zip(shares, law.components, strict=True)
        return algebra.add([apply("*", share, _mean(part, scale)) for share, part in parts])
    if isinstance(law, Distribution) and law.traits.scale_mixture:
        return _transformed_mean(law, scale) if scale else law.nodes[-2]
    return constant(np.nan) if scale else law.mean()


def _transformed_mean(law: Distribution, scale: Scale) -> Node:
    *shapes, centre, spread = law.nodes
    if scale.operation in _RATES and law.traits.log_mgf:
        rate = _RATES[scale.operation]
        growth = law.traits.log_mgf(apply("*", spread, rate))
        return scale.inverse(apply("+", centre, apply("/", growth, rate)))
    if scale.operation == "sqrt" and law.traits.variance:
        variance = apply("*", apply("square", spread), law.traits.variance(*shapes))
        return apply("+", apply("square", centre), variance)
    return _by_quadrature(law, scale) if scale.operation == "logit" else constant(np.nan)


def _by_quadrature(law: Distribution, scale: Scale) -> Node:
    """The trapezoid rule in t, where z = sinh(t): close steps near the centre, and far reach."""
    *_, centre, spread = law.nodes
    names = list(law.family.arguments)[-2:]
    standard = Distribution(
        law.family, {**law.arguments, names[0]: constant(0), names[1]: constant(1)}
    )
    steps = np.arange(-15, 16) / 6 if law.traits.gaussian else np.arange(-32, 33) / 5
    weights = [
        apply("*", np.cosh(t), apply("exp", standard.log_density(constant(np.sinh(t)))))
        for t in steps
    ]
    points = [scale.inverse(apply("+", centre, apply("*", spread, np.sinh(t)))) for t in steps]
    terms = [apply("*", weight, point) for weight, point in zip(weights, points, strict=True)]
    return apply("/", algebra.add(terms), algebra.add(weights))


def chances(observation: Observation) -> dict[str, Node]:
    """The probability of each category, by label. Empty for a response that has none."""
    law, categories = observation.law, observation.categories
    if observation.value.rank:
        return {}
    if categories:
        labels = list(categories.labels)
    elif law.traits.categories in ("nominal", "ordinal") and isinstance(
        last := law.bounds()[1], Constant
    ):
        labels = [str(k) for k in range(int(last.value) + 1)]
    else:
        return {}
    return {
        label: in_every_row(apply("exp", law.log_density(constant(k))), observation.value)
        for k, label in enumerate(labels)
    }


def fitted_values(fit: Fit, node: Node) -> Array:
    """The posterior mean of a node in each fitted row: (rows, *shape).

    Many rows get fewer draws. Those are moved to have the mean of all draws, which leaves no
    error where the node is linear in the parameters, and little elsewhere.
    """
    table, posterior = fit.model.table, fit.posterior
    merged = merge_rows([node], table)
    at = merged.at if merged else np.arange(node.rows or 1)
    values = posterior.spread(max(_MEAN_ENTRIES // len(at), _FEWEST_DRAWS))
    for name, variable in fit.model.variables.items():
        free = variable.prior.support in (REAL, VECTOR) and not any(variable.prior.bounds())
        if free and not variable.ordered and len(values[name]) < posterior.draws:
            values[name] += posterior.values[name].mean(axis=0) - values[name].mean(axis=0)
    means = np.concatenate(
        map_fitted_rows([node], table, values, lambda _, own: own.mean(axis=1), at=at)
    )
    return means[merged.kinds] if merged else means
