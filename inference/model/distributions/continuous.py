"""Distributions of one continuous value."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from inference.arrays import Array, Shape
from inference.model.algebra import apply
from inference.model.distributions.domains import (
    BOUND,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    ZERO_OR_POSITIVE,
    Domain,
)
from inference.model.distributions.family import Arguments, Family, Formula
from inference.model.graph import Node
from inference.model.kernels import exp, log, log1p, log_gamma, softplus
from inference.model.operations import NUMPY
from inference.model.special import log_complement, log_mass

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def _symmetric(
    name: str,
    arguments: Mapping[str, Domain],
    log_kernel: Formula,
    log_constant: Formula,
    log_cdf: Formula,
    draw: Formula,
    has_mean: Formula = lambda: True,
    **details: Any,
) -> Family:
    """A standard density, shifted and scaled by the last two arguments."""

    def standard(x: Array, *given: Array) -> tuple[Array, ...]:
        return (x - given[-2]) * (1 / given[-1]), *given[:-2]

    def log_density(x: Array, *given: Array) -> Any:
        density = log_kernel(*standard(x, *given))
        density += log_constant(*given[:-2]) - log(given[-1])
        return density

    def log_tail(xp: Any, upper: bool, x: Array, *given: Array) -> Any:
        z, *shapes = standard(x, *given)
        return log_cdf(xp, -z if upper else z, *shapes)

    return Family(
        name,
        arguments,
        REAL,
        log_density=log_density,
        draw=lambda rng, size, *a: a[-2] + a[-1] * draw(rng, size, *a[:-2]),
        mean=lambda *a: np.where(has_mean(*a[:-2]), a[-2], np.nan),
        log_tail=log_tail,
        **details,
    )


def _folded(full: Family, mean: Formula, log_cdf: Formula) -> Family:
    """The positive half of a symmetric distribution around zero, with its standard log CDF."""
    *shapes, location, scale = full.arguments
    draw = full.draw
    assert draw is not None

    def log_tail(xp: Any, upper: bool, x: Array, *a: Array) -> Any:
        if upper:
            return np.log(2) + full.guarded_tail(xp, upper, x, *a[:-1], 0, a[-1])
        return log_cdf(xp, x / a[-1], *a[:-1])

    return replace(
        full,
        name=f"Half{full.name}",
        arguments={name: full.arguments[name] for name in (*shapes, scale)},
        support=NON_NEGATIVE,
        log_density=lambda x, *a: np.log(2) + full.log_density(x, *a[:-1], 0, a[-1]),
        draw=lambda rng, size, *a: np.abs(draw(rng, size, *a[:-1], 0, a[-1])),
        mean=mean,
        log_tail=log_tail,
        log_concave_in=(),
        positional=[name for name in full.positional if name != location],
        defaults={name: value for name, value in full.defaults.items() if name != location},
    )


def _from_precision(tau: Node) -> Arguments:
    return {"sigma": apply("^", tau, -0.5)}


NORMAL = _symmetric(
    "Normal",
    {"mu": REAL, "sigma": POSITIVE},
    log_kernel=lambda z: -0.5 * np.square(z),
    log_constant=lambda: -LOG_ROOT_TWO_PI,
    log_cdf=lambda xp, z: xp.log_ndtr(z),
    log_concave_in=["mu"],
    draw=lambda rng, size: rng.standard_normal(size),
    positional=["mu", "sigma", "tau"],
    defaults={"mu": 0, "sigma": 1},
    alternatives=[_from_precision],
)


def _normal_log_density(x: Array, mu: Array, sigma: Array) -> Any:
    """In few passes, and in place: WAIC and LOO spend most of their time here."""
    z = np.asarray(x - mu, dtype=float)
    scale = np.sqrt(0.5) / sigma
    z = np.multiply(z, scale, out=z if np.broadcast(z, scale).shape == z.shape else None)
    return np.subtract(-log(sigma) - LOG_ROOT_TWO_PI, np.square(z, out=z), out=z)


NORMAL = replace(NORMAL, log_density=_normal_log_density)


def _log_student_mass(xp: Any, z: Array, nu: Array, *, beyond: bool) -> Any:
    """The log of P(|T| > |z|), or of P(|T| <= |z|)."""
    shapes = xp.log(nu / 2), np.log(0.5)
    log_odds = xp.log(nu) - 2 * xp.log(xp.maximum(xp.abs(z), 1e-300))
    if beyond:
        return xp.log_beta_cdf(*shapes, log_odds)
    return xp.log_beta_cdf(*shapes[::-1], -log_odds)


def _from_far_side(xp: Any, z: Array, log_beyond: Array) -> Any:
    """A symmetric distribution's log CDF, from the log of P(|Z| > |z|)."""
    return xp.where(z < 0, log_beyond - np.log(2), xp.log1p(-0.5 * xp.exp(log_beyond)))


STUDENT_T = _symmetric(
    "StudentT",
    {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE},
    log_kernel=lambda z, nu: -0.5 * (nu + 1) * log1p(np.square(z) * (1 / nu)),
    log_constant=lambda nu: -special.betaln(nu / 2, 0.5) - 0.5 * log(nu),
    log_cdf=lambda xp, z, nu: _from_far_side(xp, z, _log_student_mass(xp, z, nu, beyond=True)),
    draw=lambda rng, size, nu: rng.standard_t(nu, size),
    has_mean=lambda nu: nu > 1,
    defaults={"mu": 0, "sigma": 1},
    alternatives=[lambda lam: _from_precision(lam)],
)
CAUCHY = _symmetric(
    "Cauchy",
    {"alpha": REAL, "beta": POSITIVE},
    log_kernel=lambda z: -log(1 + np.square(z)),
    log_constant=lambda: -np.log(np.pi),
    log_cdf=lambda xp, z: xp.log(xp.arctan2(1.0, -z) / np.pi),
    draw=lambda rng, size: rng.standard_cauchy(size),
    has_mean=lambda: False,
)
LAPLACE = _symmetric(
    "Laplace",
    {"mu": REAL, "b": POSITIVE},
    log_kernel=lambda z: -np.abs(z),
    log_constant=lambda: -np.log(2),
    log_cdf=lambda xp, z: _from_far_side(xp, z, -xp.abs(z)),
    log_concave_in=["mu"],
    draw=lambda rng, size: rng.laplace(size=size),
)
LOGISTIC = _symmetric(
    "Logistic",
    {"mu": REAL, "s": POSITIVE},
    log_kernel=lambda z: z - 2 * softplus(z),
    log_constant=lambda: 0,
    log_cdf=lambda xp, z: -xp.softplus(-z),
    log_concave_in=["mu"],
    draw=lambda rng, size: rng.logistic(size=size),
    defaults={"mu": 0, "s": 1},
)

HALF_NORMAL = _folded(
    NORMAL, lambda sigma: sigma * np.sqrt(2 / np.pi), lambda xp, z: xp.log(xp.erf(z * np.sqrt(0.5)))
)
HALF_STUDENT_T = _folded(
    STUDENT_T,
    lambda nu, sigma: np.where(
        nu > 1, 2 * sigma * np.sqrt(nu) / ((nu - 1) * special.beta(nu / 2, 0.5)), np.nan
    ),
    partial(_log_student_mass, beyond=False),
)
HALF_CAUCHY = _folded(
    CAUCHY, lambda beta: beta * np.nan, lambda xp, z: xp.log(xp.arctan(z) * (2 / np.pi))
)

FLAT = Family("Flat", {}, REAL, log_density=lambda x: 0 * x, draw=None, mean=None)
HALF_FLAT = replace(FLAT, name="HalfFlat", support=POSITIVE)


def log_share(xp: Any, part: Array, whole: Array) -> Any:
    """The log of part / whole, held between 0 and 1; -inf unless both are positive."""
    some = (part > 0) & (whole > 0)
    return xp.where(some, xp.log(xp.minimum(xp.where(some, part / whole, 1.0), 1.0)), -np.inf)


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
)


def _beta_from_size(mu: Node, nu: Node) -> Arguments:
    return {"alpha": apply("*", mu, nu), "beta": apply("*", apply("-", 1, mu), nu)}


def _beta_from_moments(mu: Node, sigma: Node) -> Arguments:
    largest_variance = apply("*", mu, apply("-", 1, mu))
    return _beta_from_size(mu, apply("-", apply("/", largest_variance, apply("square", sigma)), 1))


def _beta_log_density(x: Array, a: Array, b: Array) -> Any:
    return (a - 1) * log(x) + (b - 1) * log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)


def log_beta_tail(xp: Any, upper: bool, logit_x: Array, a: Array, b: Array) -> Any:
    """The log of a beta distribution's mass above a point, or below it."""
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
)


def _tail_from_hazard(xp: Any, upper: bool, log_hazard: Array) -> Any:
    """From the log of the cumulative hazard, which for a small one is the log CDF itself."""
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
        -lam * x if upper else _tail_from_hazard(xp, upper, xp.log(lam) + xp.log(x))
    ),
    defaults={"lam": 1},
    alternatives=[lambda scale: {"lam": apply("/", 1, scale)}],
)
LOG_NORMAL = replace(
    NORMAL,
    name="LogNormal",
    support=POSITIVE,
    log_density=lambda x, mu, sigma: NORMAL.log_density(log(x), mu, sigma) - log(x),
    draw=lambda rng, size, mu, sigma: exp(mu + sigma * rng.standard_normal(size)),
    mean=lambda mu, sigma: exp(mu + sigma**2 / 2),
    log_tail=lambda xp, upper, x, *a: NORMAL.guarded_tail(xp, upper, xp.log(x), *a),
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
    log_tail=lambda xp, upper, x, shape, scale: _tail_from_hazard(
        xp, upper, shape * (xp.log(x) - xp.log(scale))
    ),
)


def log_normal_mass(mu: Array, sigma: Array, lower: Array, upper: Array, xp: Any = NUMPY) -> Any:
    """The log of a normal's mass between two points."""
    return log_mass(xp, xp.log_ndtr, (lower - mu) / sigma, (upper - mu) / sigma)


def _truncated_log_tail(
    xp: Any, upper: bool, x: Array, mu: Array, sigma: Array, a: Array, b: Array
) -> Any:
    x = xp.clip(x, a, b)
    start, stop = (x, b) if upper else (a, x)
    return log_normal_mass(mu, sigma, start, stop, xp) - log_normal_mass(mu, sigma, a, b, xp)


def _truncated_log_density(x: Array, mu: Array, sigma: Array, lower: Array, upper: Array) -> Any:
    inside = NORMAL.log_density(x, mu, sigma) - log_normal_mass(mu, sigma, lower, upper)
    return np.where((lower <= x) & (x <= upper), inside, -np.inf)


def _truncated_draw(
    rng: np.random.Generator, size: Shape, mu: Array, sigma: Array, lower: Array, upper: Array
) -> Any:
    """By the inverse CDF, in logs and mirrored into the left tail, so any tail can be reached."""
    a, b = (lower - mu) / sigma, (upper - mu) / sigma
    within = np.log1p(-rng.random(size)) + log_normal_mass(mu, sigma, lower, upper)
    z = special.ndtri_exp(np.logaddexp(special.log_ndtr(np.where(a > 0, -b, a)), within))
    return np.clip(mu + sigma * np.where(a > 0, -z, z), lower, upper)


def _truncated_mean(mu: Array, sigma: Array, lower: Array, upper: Array) -> Any:
    ends = [exp(_truncated_log_density(end, mu, sigma, lower, upper)) for end in (lower, upper)]
    return mu + sigma**2 * (ends[0] - ends[1])


TRUNCATED_NORMAL = Family(
    "TruncatedNormal",
    {"mu": REAL, "sigma": POSITIVE, "lower": BOUND, "upper": BOUND},
    REAL,
    log_density=_truncated_log_density,
    draw=_truncated_draw,
    mean=_truncated_mean,
    log_tail=_truncated_log_tail,
    defaults={"mu": 0, "sigma": 1, "lower": -np.inf, "upper": np.inf},
    alternatives=[_from_precision],
    bounds=lambda given: (given["lower"], given["upper"]),
)


def with_zeros(name: str, base: Family, support: Domain, log_density: Formula) -> Family:
    """Zero with probability 1 - psi, and otherwise a draw from `base`."""
    draw, mean = base.draw, base.mean
    assert draw is not None and mean is not None

    def log_tail(xp: Any, upper: bool, x: Array, psi: Array, *a: Array) -> Any:
        drawn = xp.log(psi) + base.guarded_tail(xp, upper, x, *a)
        return drawn if upper else xp.logaddexp(xp.log1p(-psi), drawn)

    return replace(
        base,
        name=name,
        arguments={"psi": PROBABILITY, **base.arguments},
        support=support,
        log_density=log_density,
        draw=lambda rng, size, psi, *a: np.where(rng.random(size) < psi, draw(rng, size, *a), 0),
        mean=lambda psi, *a: psi * mean(*a),
        log_tail=log_tail,
        log_concave_in=(),
        positional=["psi", *base.positional] if base.positional else (),
    )


def _hurdle(base: Family) -> Family:
    def log_density(x: Array, psi: Array, *a: Array) -> Any:
        return np.where(x == 0, log1p(-psi), log(psi) + base.log_density(x, *a))

    return with_zeros(f"Hurdle{base.name}", base, ZERO_OR_POSITIVE, log_density)


HURDLE_LOG_NORMAL = _hurdle(LOG_NORMAL)
HURDLE_GAMMA = _hurdle(GAMMA)
