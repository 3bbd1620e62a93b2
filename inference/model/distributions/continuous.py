"""Distributions of one continuous value."""

from collections.abc import Mapping
from dataclasses import replace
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

    return Family(
        name,
        arguments,
        REAL,
        log_density=log_density,
        draw=lambda rng, size, *a: a[-2] + a[-1] * draw(rng, size, *a[:-2]),
        mean=lambda *a: np.where(has_mean(*a[:-2]), a[-2], np.nan),
        log_cdf=lambda x, *a: log_cdf(*standard(x, *a)),
        log_survival=lambda x, *a: log_cdf(-standard(x, *a)[0], *a[:-2]),
        **details,
    )


def _folded(full: Family, mean: Formula) -> Family:
    """The positive half of a symmetric distribution around zero."""
    *shapes, location, scale = full.arguments
    draw, survival = full.draw, full.log_survival
    assert draw is not None and survival is not None

    def log_survival(x: Array, *a: Array) -> Any:
        return np.log(2) + survival(np.maximum(x, 0), *a[:-1], 0, a[-1])

    return replace(
        full,
        name=f"Half{full.name}",
        arguments={name: full.arguments[name] for name in (*shapes, scale)},
        support=NON_NEGATIVE,
        log_density=lambda x, *a: np.log(2) + full.log_density(x, *a[:-1], 0, a[-1]),
        draw=lambda rng, size, *a: np.abs(draw(rng, size, *a[:-1], 0, a[-1])),
        mean=mean,
        log_cdf=lambda x, *a: log_complement(log_survival(x, *a)),
        log_survival=log_survival,
        positional=[name for name in full.positional if name != location],
        defaults={name: value for name, value in full.defaults.items() if name != location},
    )


def log_complement(log_p: Array) -> Any:
    return np.log(-np.expm1(log_p))


def _from_precision(tau: Node) -> Arguments:
    return {"sigma": apply("^", tau, -0.5)}


NORMAL = _symmetric(
    "Normal",
    {"mu": REAL, "sigma": POSITIVE},
    log_kernel=lambda z: -0.5 * np.square(z),
    log_constant=lambda: -LOG_ROOT_TWO_PI,
    log_cdf=special.log_ndtr,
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
STUDENT_T = _symmetric(
    "StudentT",
    {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE},
    log_kernel=lambda z, nu: -0.5 * (nu + 1) * log1p(np.square(z) * (1 / nu)),
    log_constant=lambda nu: -special.betaln(nu / 2, 0.5) - 0.5 * log(nu),
    log_cdf=lambda z, nu: log(special.stdtr(nu, z)),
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
    log_cdf=lambda z: log(np.arctan2(1, -z) / np.pi),
    draw=lambda rng, size: rng.standard_cauchy(size),
    has_mean=lambda: False,
)
LAPLACE = _symmetric(
    "Laplace",
    {"mu": REAL, "b": POSITIVE},
    log_kernel=lambda z: -np.abs(z),
    log_constant=lambda: -np.log(2),
    log_cdf=lambda z: np.where(z < 0, z - np.log(2), np.log1p(-0.5 * exp(-np.abs(z)))),
    draw=lambda rng, size: rng.laplace(size=size),
)
LOGISTIC = _symmetric(
    "Logistic",
    {"mu": REAL, "s": POSITIVE},
    log_kernel=lambda z: z - 2 * softplus(z),
    log_constant=lambda: 0,
    log_cdf=lambda z: -softplus(-z),
    draw=lambda rng, size: rng.logistic(size=size),
    defaults={"mu": 0, "s": 1},
)

HALF_NORMAL = _folded(NORMAL, lambda sigma: sigma * np.sqrt(2 / np.pi))
HALF_STUDENT_T = _folded(
    STUDENT_T,
    lambda nu, sigma: np.where(
        nu > 1, 2 * sigma * np.sqrt(nu) / ((nu - 1) * special.beta(nu / 2, 0.5)), np.nan
    ),
)
# PyMC has no CDF for it, so NUTS could not fit it to censored rows.
HALF_STUDENT_T = replace(HALF_STUDENT_T, log_cdf=None, log_survival=None)
HALF_CAUCHY = _folded(CAUCHY, lambda beta: beta * np.nan)

FLAT = Family("Flat", {}, REAL, log_density=lambda x: 0 * x, draw=None, mean=None)
HALF_FLAT = replace(FLAT, name="HalfFlat", support=POSITIVE)

UNIFORM = Family(
    "Uniform",
    {"lower": REAL, "upper": REAL},
    REAL,
    log_density=lambda x, a, b: np.where((a <= x) & (x <= b), -log(b - a), -np.inf),
    draw=lambda rng, size, a, b: np.where(a < b, a + (b - a) * rng.random(size), np.nan),
    mean=lambda a, b: (a + b) / 2,
    log_cdf=lambda x, a, b: log(np.clip((x - a) / (b - a), 0, 1)),
    log_survival=lambda x, a, b: log(np.clip((b - x) / (b - a), 0, 1)),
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


BETA = Family(
    "Beta",
    {"alpha": POSITIVE, "beta": POSITIVE},
    FRACTION,
    log_density=_beta_log_density,
    draw=lambda rng, size, a, b: rng.beta(a, b, size),
    mean=lambda a, b: a / (a + b),
    log_cdf=lambda x, a, b: log(special.betainc(a, b, np.clip(x, 0, 1))),
    log_survival=lambda x, a, b: log(special.betainc(b, a, np.clip(1 - x, 0, 1))),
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
    log_cdf=lambda x, a, b: log(special.gammainc(a, b * np.maximum(x, 0))),
    log_survival=lambda x, a, b: log(special.gammaincc(a, b * np.maximum(x, 0))),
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
    log_cdf=lambda x, a, b: log(special.gammaincc(a, b / np.maximum(x, 0))),
    log_survival=lambda x, a, b: log(special.gammainc(a, b / np.maximum(x, 0))),
    defaults={"beta": 1},
    alternatives=[_inverse_gamma_from_moments],
)
EXPONENTIAL = Family(
    "Exponential",
    {"lam": POSITIVE},
    NON_NEGATIVE,
    log_density=lambda x, lam: log(lam) - lam * x,
    draw=lambda rng, size, lam: rng.standard_exponential(size) / lam,
    mean=lambda lam: 1 / lam,
    log_cdf=lambda x, lam: log_complement(-lam * np.maximum(x, 0)),
    log_survival=lambda x, lam: -lam * np.maximum(x, 0),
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
    log_cdf=lambda x, mu, sigma: special.log_ndtr((log(np.maximum(x, 0)) - mu) / sigma),
    log_survival=lambda x, mu, sigma: special.log_ndtr((mu - log(np.maximum(x, 0))) / sigma),
)


def _weibull_log_density(x: Array, shape: Array, scale: Array) -> Any:
    log_hazard = shape * (log(x) - log(scale))
    return log(shape) - log(x) + log_hazard - exp(log_hazard)


def _weibull_log_survival(x: Array, shape: Array, scale: Array) -> Any:
    return -exp(shape * (log(np.maximum(x, 0)) - log(scale)))


WEIBULL = Family(
    "Weibull",
    {"alpha": POSITIVE, "beta": POSITIVE},
    POSITIVE,
    log_density=_weibull_log_density,
    draw=lambda rng, size, shape, scale: scale * rng.weibull(shape, size),
    mean=lambda shape, scale: scale * special.gamma(1 + 1 / shape),
    log_cdf=lambda *given: log_complement(_weibull_log_survival(*given)),
    log_survival=_weibull_log_survival,
)


def log_normal_mass(mu: Array, sigma: Array, lower: Array, upper: Array) -> Any:
    """The log of a normal's mass between two points, from the tail that keeps its digits."""
    a, b = (lower - mu) / sigma, (upper - mu) / sigma
    near = special.log_ndtr(np.where(a > 0, -a, b))
    return near + log_complement(special.log_ndtr(np.where(a > 0, -b, a)) - near)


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
    log_cdf=lambda x, mu, sigma, a, b: (
        log_normal_mass(mu, sigma, a, np.clip(x, a, b)) - log_normal_mass(mu, sigma, a, b)
    ),
    log_survival=lambda x, mu, sigma, a, b: (
        log_normal_mass(mu, sigma, np.clip(x, a, b), b) - log_normal_mass(mu, sigma, a, b)
    ),
    defaults={"mu": 0, "sigma": 1, "lower": -np.inf, "upper": np.inf},
    alternatives=[_from_precision],
    bounds=lambda given: (given["lower"], given["upper"]),
)


def with_zeros(name: str, base: Family, support: Domain, log_density: Formula) -> Family:
    """Zero with probability 1 - psi, and otherwise a draw from `base`."""
    draw, mean, survival = base.draw, base.mean, base.log_survival
    assert draw is not None and mean is not None and survival is not None

    def log_survival(x: Array, psi: Array, *a: Array) -> Any:
        return np.where(x < 0, 0, log(psi) + survival(x, *a))

    return replace(
        base,
        name=name,
        arguments={"psi": PROBABILITY, **base.arguments},
        support=support,
        log_density=log_density,
        draw=lambda rng, size, psi, *a: np.where(rng.random(size) < psi, draw(rng, size, *a), 0),
        mean=lambda psi, *a: psi * mean(*a),
        log_cdf=lambda *given: log_complement(log_survival(*given)),
        log_survival=log_survival,
        positional=["psi", *base.positional] if base.positional else (),
    )


def _hurdle(base: Family) -> Family:
    def log_density(x: Array, psi: Array, *a: Array) -> Any:
        return np.where(x == 0, log1p(-psi), log(psi) + base.log_density(x, *a))

    return with_zeros(f"Hurdle{base.name}", base, ZERO_OR_POSITIVE, log_density)


HURDLE_LOG_NORMAL = _hurdle(LOG_NORMAL)
HURDLE_GAMMA = _hurdle(GAMMA)
