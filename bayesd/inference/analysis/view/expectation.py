"""The mean of a response in each row and draw, on the scale of its own column."""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, Node, constant
from bayesd.inference.model.distributions.domains import ANGLE
from bayesd.inference.model.distributions.location_scale import LOG_NORMAL
from bayesd.inference.model.laws import Distribution, Law, Mixture, Truncated
from bayesd.inference.model.model import Scale

# The factor c of each scale whose inverse is exp(c z), give or take a constant.
_RATES = {"log": 1.0, "log1p": 1.0, "log10": float(np.log(10))}


def in_every_row(node: Node, like: Node) -> Node:
    """Returns a node's value in the rows and the shape of a response, without reading that."""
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


def mean_of(law: Law, scale: Scale | None) -> Node:
    """Returns the mean of a column that has this law on that scale; NaN where there is none.

    The centre of a symmetric law counts as a mean, whatever its tails.
    """
    if isinstance(law, Mixture) and law.support is ANGLE:  # Directions cannot be added up.
        return constant(np.nan)
    if isinstance(law, Mixture) and not law.event:
        shares = (algebra.select(law.weights, k) for k in range(len(law.components)))
        parts = zip(shares, law.components, strict=True)
        return algebra.add([apply("*", share, mean_of(part, scale)) for share, part in parts])
    if isinstance(law, Truncated) and scale:
        return _truncated_mean(law, scale)
    if isinstance(law, Distribution) and law.traits.scale_mixture:
        return _transformed_mean(law, scale) if scale else law.nodes[-2]
    return constant(np.nan) if scale else law.mean()


def _truncated_mean(law: Truncated, scale: Scale) -> Node:
    if scale.operation == "log" and law.base.traits.gaussian and not law.base.traits.of_log:
        base = Distribution(
            LOG_NORMAL, dict(zip(LOG_NORMAL.arguments, law.base.nodes, strict=True))
        )
        return Truncated(base, scale.inverse(law.lower), scale.inverse(law.upper)).mean()
    return law.mean_of(scale.inverse)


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
