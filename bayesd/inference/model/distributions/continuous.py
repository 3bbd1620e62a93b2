"""Distributions of one continuous value that are not of a location and a scale."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Constant, Node, constant
from bayesd.inference.model.distributions.domains import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
)
from bayesd.inference.model.distributions.family import Arguments, Family
from bayesd.inference.model.distributions.traits import BETA_KERNEL, GAMMA_KERNEL, Kernel, Traits
from bayesd.inference.numerics.kernels import exp, log, log1p, log_gamma
from bayesd.inference.numerics.special import log_complement

FLAT = Family(
    "Flat",
    {},
    REAL,
    log_density=lambda x: 0 * x,
    draw=None,
    mean=None,
    traits=Traits(log_concave=True),
)
HALF_FLAT = replace(FLAT, name="HalfFlat", support=POSITIVE)


def log_share(xp: Any, part: Array, whole: Array) -> Any:
    """Returns the log of min(part / whole, 1), or -inf unless both are positive."""
    some = (part > 0) & (whole > 0)
    return xp.where(some, xp.log(xp.minimum(xp.where(some, part / whole, 1.0), 1.0)), -np.inf)


def _uniform_as_beta(given: Arguments) -> tuple[Family, Arguments] | None:
    ends = [given[end] for end in ("lower", "upper")]
    is_unit = [end.value.tolist() for end in ends if isinstance(end, Constant)] == [0, 1]
    return (BETA, dict.fromkeys(BETA.arguments, constant(1))) if is_unit else None


def _uniform_like_normal(lower: Node, upper: Node) -> tuple[Node, Node]:
    half = apply("/", apply("-", upper, lower), 2)
    return apply("+", lower, half), half


UNIFORM = Family(
    "Uniform",
    {"lower": REAL, "upper": REAL},
    REAL,
    log_density=lambda x, a, b: np.where((a <= x) & (x <= b), -log(b - a), -np.inf),
    draw=lambda rng, size, a, b: np.where(a < b, a + (b - a) * rng.random(size), np.nan),
    mean=lambda a, b: (a + b) / 2,
    log_tail=lambda xp, upper, x, a, b: log_share(xp, b - x if upper else x - a, b - a),
    defaults={"lower": 0, "upper": 1},
    bounds=lambda given: (given["lower"], given["upper"]),
    general=_uniform_as_beta,
    traits=Traits(log_concave=True, normal_stand_in=_uniform_like_normal),
)


def _beta_from_size(mu: Node, nu: Node) -> Arguments:
    return {"alpha": apply("*", mu, nu), "beta": apply("*", apply("-", 1, mu), nu)}


def _beta_from_moments(mu: Node, sigma: Node) -> Arguments:
    largest_variance = apply("*", mu, apply("-", 1, mu))
    return _beta_from_size(mu, apply("-", apply("/", largest_variance, apply("square", sigma)), 1))


def _beta_log_density(x: Array, a: Array, b: Array) -> Any:
    return (a - 1) * log(x) + (b - 1) * log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)


def log_beta_tail(xp: Any, upper: bool, logit_x: Array, a: Array, b: Array) -> Any:
    """Returns the log of a beta distribution's mass above x if `upper`, and else below it."""
    if upper:
        return xp.log_beta_cdf(xp.log(b), xp.log(a), -logit_x)
    return xp.log_beta_cdf(xp.log(a), xp.log(b), logit_x)


BETA = Family(
    "Beta",
    {"alpha": POSITIVE, "beta": POSITIVE},
    FRACTION,
    log_density=_beta_log_density,
    draw=lambda rng, size, a, b: rng.beta(a, b, size),
    mean=lambda a, b: a / (a + b),
    log_tail=lambda xp, upper, x, a, b: log_beta_tail(xp, upper, xp.logit(x), a, b),
    alternatives=[_beta_from_size, _beta_from_moments],
    traits=Traits(kernel=BETA_KERNEL),
)


def _gamma_from_moments(mu: Node, sigma: Node) -> Arguments:
    # The sign of sigma is kept, so that a negative one is still outside the domain.
    rate = apply("/", mu, apply("*", sigma, apply("abs", sigma)))
    return {"alpha": apply("*", mu, rate), "beta": rate}


GAMMA = Family(
    "Gamma",
    {"alpha": POSITIVE, "beta": POSITIVE},
    POSITIVE,
    log_density=lambda x, a, b: a * log(b) - b * x + (a - 1) * log(x) - log_gamma(a),
    draw=lambda rng, size, a, b: rng.standard_gamma(a, size) / b,
    mean=lambda a, b: a / b,
    log_tail=lambda xp, upper, x, a, b: xp.log_gamma_tail(
        xp.log(a), xp.log(b) + xp.log(x), upper=upper
    ),
    alternatives=[_gamma_from_moments],
    traits=Traits(
        kernel=GAMMA_KERNEL,
        conjugate_to={"beta": GAMMA_KERNEL},
        sufficient_statistics=lambda y, scale, given: (given("alpha"), scale * y),
    ),
)


def _inverse_gamma_from_moments(mu: Node, sigma: Node) -> Arguments:
    # By way of logs, so that a negative sigma is still outside the domain.
    alpha = apply("+", apply("exp", apply("*", 2, apply("log", apply("/", mu, sigma)))), 2)
    return {"alpha": alpha, "beta": apply("*", mu, apply("-", alpha, 1))}


INVERSE_GAMMA = Family(
    "InverseGamma",
    {"alpha": POSITIVE, "beta": POSITIVE},
    POSITIVE,
    log_density=lambda x, a, b: a * log(b) - b / x - (a + 1) * log(x) - log_gamma(a),
    draw=lambda rng, size, a, b: b / rng.standard_gamma(a, size),
    mean=lambda a, b: np.where(a > 1, b / (a - 1), np.nan),
    log_tail=lambda xp, upper, x, a, b: xp.log_gamma_tail(
        xp.log(a), xp.log(b) - xp.log(x), upper=not upper
    ),
    defaults={"beta": 1},
    alternatives=[_inverse_gamma_from_moments],
    traits=Traits(kernel=Kernel("gamma", -1), conjugate_to={"beta": GAMMA_KERNEL}),
)


def tail_from_hazard(xp: Any, upper: bool, log_hazard: Array) -> Any:
    """Returns a log tail from the log cumulative hazard, which if small is the log CDF itself."""
    if upper:
        return -xp.exp(log_hazard)
    plain = log_complement(xp, -xp.exp(xp.clip(log_hazard, -40, 40)))
    return xp.where(log_hazard < -40, log_hazard, plain)


EXPONENTIAL = Family(
    "Exponential",
    {"lam": POSITIVE},
    NON_NEGATIVE,
    log_density=lambda x, lam: log(lam) - lam * x,
    draw=lambda rng, size, lam: rng.standard_exponential(size) / lam,
    mean=lambda lam: 1 / lam,
    log_tail=lambda xp, upper, x, lam: (
        -lam * x if upper else tail_from_hazard(xp, upper, xp.log(lam) + xp.log(x))
    ),
    defaults={"lam": 1},
    alternatives=[lambda scale: {"lam": apply("/", 1, scale)}],
    general=lambda given: (GAMMA, {"alpha": constant(1), "beta": given["lam"]}),
    traits=Traits(
        log_concave=True,
        conjugate_to={"lam": GAMMA_KERNEL},
        sufficient_statistics=lambda y, scale, _: (np.ones(1), scale * y),
    ),
)


def _weibull_log_density(x: Array, shape: Array, scale: Array) -> Any:
    log_hazard = shape * (log(x) - log(scale))
    return log(shape) - log(x) + log_hazard - exp(log_hazard)


WEIBULL = Family(
    "Weibull",
    {"alpha": POSITIVE, "beta": POSITIVE},
    POSITIVE,
    log_density=_weibull_log_density,
    draw=lambda rng, size, shape, scale: scale * rng.weibull(shape, size),
    mean=lambda shape, scale: scale * special.gamma(1 + 1 / shape),
    log_tail=lambda xp, upper, x, shape, scale: tail_from_hazard(
        xp, upper, shape * (xp.log(x) - xp.log(scale))
    ),
)
