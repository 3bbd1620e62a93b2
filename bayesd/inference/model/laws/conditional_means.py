"""The mean of a law within a range: in closed form for the usual families, else numerically."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.distributions import continuous, discrete, location_scale
from bayesd.inference.model.distributions.family import Family
from bayesd.inference.model.laws.distribution import Distribution
from bayesd.inference.model.laws.law import Law
from bayesd.inference.model.laws.mixture import Mixture
from bayesd.inference.model.laws.numerical import expectation_between

type _End = Node | None
type _Biased = tuple[Law, Callable[[Node], Node]]


def mean_between(
    law: Law, lower: _End, upper: _End, function: Callable[[Node], Node] | None = None
) -> Node:
    """Returns the mean of X, or of a function of it, given lower < X <= upper; NaN if none."""
    log_mass = law.log_mass(lower, upper)

    def part(log_own: Node, mean: Node) -> Node:
        share = apply("exp", apply("-", log_own, log_mass))
        return apply("where", apply("==", share, 0), 0, apply("*", share, mean))

    if isinstance(law, Mixture):  # Quadrature would stumble over the gaps between components.
        return algebra.add(
            [
                apply(
                    "*",
                    algebra.select(law.weights, k),
                    part(each.log_mass(lower, upper), mean_between(each, lower, upper, function)),
                )
                for k, each in enumerate(law.components)
            ]
        )
    first, last = lower or constant(-np.inf), upper or constant(np.inf)
    if function:
        return expectation_between(law, first, last, function)
    if atoms := law.support.atoms:  # And over an atom. The one at zero adds nothing to the mean.
        first = apply("maximum", first, 0)
        ones: Node = constant(0)
        if 1 in atoms:
            is_kept = apply("and", apply("<", first, 1), apply(">=", last, 1))
            ones = part(law.log_density(constant(1)), is_kept)
            upper = last = apply("minimum", last, np.nextafter(1, 0))
        between = part(law.log_mass(first, upper), expectation_between(law, first, last))
        return apply("+", between, ones)
    if isinstance(law, Distribution) and law.family in _SIZE_BIASED:
        biased, moved = _SIZE_BIASED[law.family](*law.nodes)
        return part(biased.log_mass(lower and moved(lower), upper and moved(upper)), law.mean())
    if isinstance(law, Distribution) and law.family in _FIRST_MOMENTS:
        return _about_centre(law, lower, upper, log_mass)
    return expectation_between(law, first, last)


def _law(family: Family, *arguments: Node | float) -> Law:
    nodes = (each if isinstance(each, Node) else constant(each) for each in arguments)
    return Distribution(family, dict(zip(family.arguments, nodes, strict=True)))


def _same(x: Node) -> Node:
    return x


_next, _previous = partial(apply, "+", 1), partial(apply, "+", -1)


def _biased_negative_binomial(mu: Node, alpha: Node) -> _Biased:
    mean = apply("*", mu, _next(apply("/", 1, alpha)))
    return _law(discrete.NEGATIVE_BINOMIAL, mean, _next(alpha)), _previous


def _biased_weibull(shape: Node, scale: Node) -> _Biased:
    return (
        _law(continuous.GAMMA, _next(apply("/", 1, shape)), 1),
        lambda x: apply("^", apply("/", apply("maximum", x, 0), scale), shape),
    )


# For a density f: the law of an increasing function of the value whose density is x f(x) / mean,
# and that function.
_SIZE_BIASED: dict[Family, Callable[..., _Biased]] = {
    discrete.POISSON: lambda mu: (_law(discrete.POISSON, mu), _previous),
    discrete.BINOMIAL: lambda n, p: (
        _law(discrete.BINOMIAL, apply("maximum", _previous(n), 0), p),
        _previous,
    ),
    discrete.NEGATIVE_BINOMIAL: _biased_negative_binomial,
    continuous.EXPONENTIAL: lambda rate: (_law(continuous.GAMMA, 2, rate), _same),
    continuous.GAMMA: lambda a, b: (_law(continuous.GAMMA, _next(a), b), _same),
    continuous.BETA: lambda a, b: (_law(continuous.BETA, _next(a), b), _same),
    continuous.WEIBULL: _biased_weibull,
    location_scale.LOG_NORMAL: lambda mu, sigma: (
        _law(location_scale.LOG_NORMAL, apply("+", mu, apply("square", sigma)), sigma),
        _same,
    ),
}
# The integral of z f(z) from z upward is this multiple of f(z), given z and the shape arguments.
_FIRST_MOMENTS: dict[Family, Callable[..., Node]] = {
    location_scale.NORMAL: lambda _: constant(1),
    location_scale.STUDENT_T: lambda z, nu: apply(
        "/", apply("+", nu, apply("square", z)), _previous(nu)
    ),
}


def _about_centre(law: Distribution, lower: _End, upper: _End, log_mass: Node) -> Node:
    *shapes, centre, scale = law.nodes
    # At one degree of freedom the formula is 0 / 0, though it has a limit.
    shapes = [apply("where", apply("==", nu, 1), 1 - 1e-7, nu) for nu in shapes]
    near = _law(law.family, *shapes, centre, scale)
    at_infinity = apply("-", law.mean(), centre)  # It is zero, or NaN if there is no mean.

    def beyond(end: _End) -> Node:
        if not end:
            return at_infinity
        multiple = _FIRST_MOMENTS[law.family](apply("/", apply("-", end, centre), scale), *shapes)
        moment = apply("*", multiple, apply("exp", apply("-", near.log_density(end), log_mass)))
        return apply("where", apply("==", apply("abs", end), np.inf), at_infinity, moment)

    shift = apply("*", apply("square", scale), apply("-", beyond(lower), beyond(upper)))
    return apply("+", centre, shift)
