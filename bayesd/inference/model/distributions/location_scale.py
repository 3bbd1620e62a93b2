"""The normal distribution and its kin: scale mixtures, their halves, its log and its truncation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.model.distributions.domains import (
    BOUND,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Domain,
)
from bayesd.inference.model.distributions.family import Arguments, Family, Formula
from bayesd.inference.model.distributions.traits import (
    NORMAL_KERNEL,
    Kernel,
    Traits,
)
from bayesd.inference.numerics.kernels import exp, log, log1p, softplus, standard_normal
from bayesd.inference.numerics.special import log_mass

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
# About the sd of a standard logistic value, pi / sqrt(3). It serves for a Laplace one too.
_STAND_IN_SD = 1.8


def location_scale(
    name: str,
    arguments: Mapping[str, Domain],
    *,
    log_density: Formula,
    draw: Formula,
    mean: Formula,
    log_tail: Formula | None = None,
    traits: Traits | None = None,
    **details: Any,
) -> Family:
    """Returns the family that shifts and scales a standard value by its last two arguments.

    The formulas are those of `Family` for the standard value, which may be any real number, and
    take only the shape arguments.
    """

    def standard(x: Array, *given: Array) -> tuple[Array, ...]:
        return (x - given[-2]) * (1 / given[-1]), *given[:-2]

    return Family(
        name,
        arguments,
        REAL,
        log_density=lambda x, *a: log_density(*standard(x, *a)) - log(a[-1]),
        draw=lambda rng, size, *a: a[-2] + a[-1] * draw(rng, size, *a[:-2]),
        mean=lambda *a: a[-2] + a[-1] * mean(*a[:-2]),
        log_tail=log_tail and (lambda xp, upper, *a: log_tail(xp, upper, *standard(*a))),
        traits=replace(traits or Traits(), location_scale=True),
        **details,
    )


def _scale_mixture(
    name: str,
    arguments: Mapping[str, Domain],
    log_kernel: Formula,
    log_constant: Formula,
    log_cdf: Formula,
    traits: Traits,
    has_mean: Formula = lambda: True,
    **details: Any,
) -> Family:
    """A scale mixture of normals. Its constant is kept apart, as it seldom differs by row."""

    def log_density(x: Array, *given: Array) -> Any:
        density = log_kernel((x - given[-2]) * (1 / given[-1]), *given[:-2])
        density += log_constant(*given[:-2]) - log(given[-1])
        return density

    family = location_scale(
        name,
        arguments,
        log_density=log_kernel,
        mean=lambda *shapes: np.where(has_mean(*shapes), 0, np.nan),
        log_tail=lambda xp, upper, z, *shapes: log_cdf(xp, -z if upper else z, *shapes),
        traits=replace(traits, scale_mixture=True),
        **details,
    )
    return replace(family, log_density=log_density)


def _folded(full: Family, mean: Formula, log_cdf: Formula, **traits: Any) -> Family:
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
        traits=Traits(
            folded=True,
            log_concave=full.traits.log_concave,
            heavy_tailed=full.traits.heavy_tailed,
            meanless=full.traits.meanless,
            **traits,
        ),
    )


def _like_normal(location: Node, scale: Node) -> tuple[Node, Node]:
    return location, apply("*", scale, _STAND_IN_SD)


def _logistic_log_mgf(s: Node) -> Node:
    angle = apply("*", np.pi, s)
    return apply(
        "where", apply("<", s, 1), apply("log", apply("/", angle, apply("sin", angle))), np.nan
    )


# The log density of a normal is linear in its precision, sigma^-2, and in the log of that.
_PRECISION_KERNEL = Kernel("gamma", -2)


def _from_precision(tau: Node) -> Arguments:
    return {"sigma": apply("^", tau, -0.5)}


NORMAL = _scale_mixture(
    "Normal",
    {"mu": REAL, "sigma": POSITIVE},
    log_kernel=lambda z: -0.5 * np.square(z),
    log_constant=lambda: -LOG_ROOT_TWO_PI,
    log_cdf=lambda xp, z: xp.log_ndtr(z),
    log_concave_in=["mu"],
    draw=standard_normal,
    positional=["mu", "sigma", "tau"],
    defaults={"mu": 0, "sigma": 1},
    alternatives=[_from_precision],
    traits=Traits(
        gaussian=True,
        log_concave=True,
        kernel=NORMAL_KERNEL,
        conjugate_to={"mu": NORMAL_KERNEL, "sigma": _PRECISION_KERNEL},
        variance=lambda: 1,
        log_mgf=lambda s: apply("/", apply("square", s), 2),
    ),
)


def _normal_log_density(x: Array, mu: Array, sigma: Array) -> Any:
    """Works in few passes, and in place, as WAIC and LOO spend most of their time here."""
    z = (x - mu).astype(float, copy=False)
    scale = np.sqrt(0.5) / sigma
    z = np.multiply(
        z, scale, out=z if np.broadcast_shapes(z.shape, scale.shape) == z.shape else None
    )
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


STUDENT_T = _scale_mixture(
    "StudentT",
    {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE},
    log_kernel=lambda z, nu: -0.5 * (nu + 1) * log1p(np.square(z) * (1 / nu)),
    log_constant=lambda nu: -special.betaln(nu / 2, 0.5) - 0.5 * log(nu),
    log_cdf=lambda xp, z, nu: _from_far_side(xp, z, _log_student_mass(xp, z, nu, beyond=True)),
    draw=lambda rng, size, nu: rng.standard_t(nu, size),
    has_mean=lambda nu: nu > 1,
    defaults={"mu": 0, "sigma": 1},
    alternatives=[lambda lam: _from_precision(lam)],
    traits=Traits(
        heavy_tailed=True,
        variance=lambda nu: apply(
            "where", apply(">", nu, 2), apply("/", nu, apply("-", nu, 2)), np.nan
        ),
    ),
)
CAUCHY = _scale_mixture(
    "Cauchy",
    {"alpha": REAL, "beta": POSITIVE},
    log_kernel=lambda z: -log(1 + np.square(z)),
    log_constant=lambda: -np.log(np.pi),
    log_cdf=lambda xp, z: xp.log(xp.arctan2(1.0, -z) / np.pi),
    draw=lambda rng, size: rng.standard_cauchy(size),
    has_mean=lambda: False,
    traits=Traits(heavy_tailed=True, meanless=True),
)
LAPLACE = _scale_mixture(
    "Laplace",
    {"mu": REAL, "b": POSITIVE},
    log_kernel=lambda z: -np.abs(z),
    log_constant=lambda: -np.log(2),
    log_cdf=lambda xp, z: _from_far_side(xp, z, -xp.abs(z)),
    log_concave_in=["mu"],
    draw=lambda rng, size: rng.laplace(size=size),
    traits=Traits(
        log_concave=True,
        normal_stand_in=_like_normal,
        variance=lambda: 2,
        log_mgf=lambda s: apply("negative", apply("log1p", apply("negative", apply("square", s)))),
    ),
)
LOGISTIC = _scale_mixture(
    "Logistic",
    {"mu": REAL, "s": POSITIVE},
    log_kernel=lambda z: z - 2 * softplus(z),
    log_constant=lambda: 0,
    log_cdf=lambda xp, z: -xp.softplus(-z),
    log_concave_in=["mu"],
    draw=lambda rng, size: rng.logistic(size=size),
    defaults={"mu": 0, "s": 1},
    traits=Traits(
        log_concave=True,
        normal_stand_in=_like_normal,
        variance=lambda: np.pi**2 / 3,
        log_mgf=_logistic_log_mgf,
    ),
)

HALF_NORMAL = _folded(
    NORMAL,
    lambda sigma: sigma * np.sqrt(2 / np.pi),
    lambda xp, z: xp.log(xp.erf(z * np.sqrt(0.5))),
    kernel=Kernel("gamma", 2),
    conjugate_to={"sigma": _PRECISION_KERNEL},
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


LOG_NORMAL = replace(
    NORMAL,
    name="LogNormal",
    support=POSITIVE,
    log_density=lambda x, mu, sigma: NORMAL.log_density(log(x), mu, sigma) - log(x),
    draw=lambda rng, size, mu, sigma: exp(mu + sigma * rng.standard_normal(size)),
    mean=lambda mu, sigma: exp(mu + sigma**2 / 2),
    log_tail=lambda xp, upper, x, *a: NORMAL.guarded_tail(xp, upper, xp.log(x), *a),
    traits=Traits(
        location_scale=True, of_log=True, gaussian=True, conjugate_to=NORMAL.traits.conjugate_to
    ),
)


def log_normal_mass(mu: Array, sigma: Array, lower: Array, upper: Array, xp: Any = NUMPY) -> Any:
    """Returns the log of P(lower < X < upper) for a normal X, accurate in either tail."""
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
    traits=Traits(log_concave=True),
)
