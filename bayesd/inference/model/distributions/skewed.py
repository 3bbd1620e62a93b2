"""Skewed relatives of the normal and Laplace distributions, as of waiting and reaction times."""

from typing import Any

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.model.distributions.domains import NON_NEGATIVE, POSITIVE, REAL
from bayesd.inference.model.distributions.family import Arguments, Family
from bayesd.inference.model.distributions.location_scale import (
    LOG_NORMAL,
    LOG_ROOT_TWO_PI,
    NORMAL,
    location_scale,
)
from bayesd.inference.model.distributions.traits import Traits
from bayesd.inference.numerics.kernels import exp, log, log_ndtr
from bayesd.inference.numerics.special import log_complement

_HALF_NORMAL_MEAN = np.sqrt(2 / np.pi)
# A normal tail is integrated until its log density has fallen by this much, to 11 digits.
_FALL = 30
_LEGENDRE = list(zip(*np.polynomial.legendre.leggauss(18), strict=True))


def _size(x: Array) -> Any:
    """|x|, with the slope of the side x >= 0 at zero, as a formula that branches there needs."""
    return x * (1 - 2.0 * (x < 0))


def _scaled_tail(xp: Any, z: Array) -> Any:
    """P(Z > z) exp(z² / 2) of a standard normal Z, for z >= 0. It cannot underflow."""
    return xp.erfcx_of_positive(z * np.sqrt(0.5)) * 0.5


def _log_short_tail(xp: Any, z: Array, alpha: Array) -> Any:
    """The log of 2 ∫ φ(t) Φ(-alpha t) dt from z on, where neither z nor alpha is negative.

    With u = t √(1 + alpha²), the integrand is φ(u) times a function that barely bends.
    """
    stretch = xp.sqrt(1 + alpha * alpha)
    start, slant = z * stretch, alpha / stretch
    half_width = _FALL / (xp.sqrt(start * start + 2 * _FALL) + start)
    total = 0
    for node, weight in _LEGENDRE:
        step = half_width * (1 + node)
        height = xp.exp(-step * (start + step / 2)) * _scaled_tail(xp, slant * (start + step))
        total = total + weight * height
    return xp.log(total * half_width * _HALF_NORMAL_MEAN / stretch) - start * start / 2


def _skew_normal_log_tail(xp: Any, upper: bool, z: Array, alpha: Array) -> Any:
    outward, size = xp.where(z < 0, -alpha, alpha), _size(z)
    short = _log_short_tail(xp, size, _size(outward))
    both = np.log(2) + xp.log_ndtr(-size)  # The long and the short tail make up two normal ones.
    far = xp.where(outward < 0, short, both + log_complement(xp, xp.minimum(short - both, -0.5)))
    near = log_complement(xp, far)
    return xp.where(z < 0, near, far) if upper else xp.where(z < 0, far, near)


def _skew_normal_draw(rng: np.random.Generator, size: Shape, alpha: Array) -> Any:
    folded = np.abs(rng.standard_normal(size))
    return (alpha * folded + rng.standard_normal(size)) / np.hypot(1, alpha)


def _skew_normal_from_moments(alpha: Node, mean: Node, std: Node) -> Arguments:
    square = apply("square", alpha)
    unit = apply("/", std, apply("sqrt", apply("+", 1, apply("*", 1 - 2 / np.pi, square))))
    return {
        "alpha": alpha,
        "mu": apply("-", mean, apply("*", unit, apply("*", alpha, _HALF_NORMAL_MEAN))),
        "sigma": apply("*", unit, apply("sqrt", apply("+", 1, square))),
    }


SKEW_NORMAL = location_scale(
    "SkewNormal",
    {"alpha": REAL, "mu": REAL, "sigma": POSITIVE},
    log_density=lambda z, alpha: (
        log_ndtr(alpha * z) - 0.5 * np.square(z) + (np.log(2) - LOG_ROOT_TWO_PI)
    ),
    draw=_skew_normal_draw,
    mean=lambda alpha: _HALF_NORMAL_MEAN * alpha / np.hypot(1, alpha),
    log_tail=_skew_normal_log_tail,
    log_concave_in=["mu"],
    positional=["alpha", "mu", "sigma", "tau"],
    defaults={"alpha": 1, "mu": 0, "sigma": 1},
    alternatives=[*NORMAL.alternatives, _skew_normal_from_moments],
    traits=Traits(log_concave=True),
)


def _log_crossing(xp: Any, z: Array, rate: Array) -> Any:
    """The log of P(Z <= z < Z + E), for a standard normal Z and an exponential E of this rate."""
    gap = _size(rate - z)
    tail = _scaled_tail(xp, gap)
    past = rate * (rate / 2 - z) + xp.log1p(-tail * xp.exp(-0.5 * gap * gap))
    return xp.where(rate < z, past, xp.log(tail) - 0.5 * z * z)


def _log_lagged_tail(xp: Any, upper: bool, z: Array, rate: Array) -> Any:
    """The log of a tail of Z + E."""
    crossing = _log_crossing(xp, z, rate)
    if upper:
        return xp.logaddexp(xp.log_ndtr(-z), crossing)
    normal, depth = xp.log_ndtr(z), _size(z)
    # On the left both logs hold z² / 2, which would take the digits of their difference.
    ratio = xp.log(_scaled_tail(xp, rate + depth) / _scaled_tail(xp, depth))
    return normal + log_complement(xp, xp.where(z < 0, ratio, crossing - normal))


EX_GAUSSIAN = Family(
    "ExGaussian",
    {"mu": REAL, "sigma": POSITIVE, "nu": POSITIVE},
    REAL,
    log_density=lambda x, mu, sigma, nu: (
        _log_crossing(NUMPY, (x - mu) * (1 / sigma), sigma / nu) - log(nu)
    ),
    draw=lambda rng, size, mu, sigma, nu: rng.normal(mu, sigma, size) + rng.exponential(nu, size),
    mean=lambda mu, _, nu: mu + nu,
    log_tail=lambda xp, upper, x, mu, sigma, nu: _log_lagged_tail(
        xp, upper, (x - mu) / sigma, sigma / nu
    ),
    log_concave_in=["mu"],
    defaults={"mu": 0, "sigma": 1},
    traits=Traits(log_concave=True),
)


def _asymmetric_log_density(x: Array, kappa: Array, mu: Array, b: Array) -> Any:
    gap = x - mu
    return np.minimum(gap * (b / kappa), gap * (-b * kappa)) + log(b / (kappa + 1 / kappa))


def _asymmetric_log_tail(xp: Any, upper: bool, x: Array, kappa: Array, mu: Array, b: Array) -> Any:
    slant = xp.where(x < mu, 1 / kappa, kappa)
    far = -_size(x - mu) * b * slant - xp.log1p(slant * slant)
    near = log_complement(xp, far)
    return xp.where(x < mu, near, far) if upper else xp.where(x < mu, far, near)


ASYMMETRIC_LAPLACE = Family(
    "AsymmetricLaplace",
    {"kappa": POSITIVE, "mu": REAL, "b": POSITIVE},
    REAL,
    log_density=_asymmetric_log_density,
    draw=lambda rng, size, kappa, mu, b: (
        mu + (rng.standard_exponential(size) / kappa - rng.standard_exponential(size) * kappa) / b
    ),
    mean=lambda kappa, mu, b: mu + (1 / kappa - kappa) / b,
    log_tail=_asymmetric_log_tail,
    log_concave_in=["mu"],
    alternatives=[lambda q: {"kappa": apply("sqrt", apply("/", q, apply("-", 1, q)))}],
    traits=Traits(log_concave=True),
)


def _wald_log_density(x: Array, mu: Array, lam: Array, shift: Array) -> Any:
    t = x - shift
    density = (
        0.5 * log(lam) - LOG_ROOT_TWO_PI - 1.5 * log(t) - np.square(t / mu - 1) * (lam / 2) / t
    )
    return np.where(t > 0, density, -np.inf)


def _wald_log_tail(xp: Any, upper: bool, x: Array, mu: Array, lam: Array, shift: Array) -> Any:
    """Its two normal terms are those of the other tail of an ex-Gaussian value."""
    t = xp.where(x > shift, x - shift, 1.0)
    root = xp.sqrt(lam / t)
    tail = _log_lagged_tail(xp, not upper, root * (1 - t / mu), 2 * root)
    return xp.where(x > shift, xp.where(mu * lam > 0, tail, -np.inf), 0.0 if upper else -np.inf)


def _wald_draw(rng: np.random.Generator, size: Shape, mu: Array, lam: Array, shift: Array) -> Any:
    """By Michael, Schucany and Haas's two roots. The smaller is found without a difference."""
    half = np.square(rng.standard_normal(size)) * (mu / (2 * lam))
    larger = 1 + half + np.sqrt(half) * np.sqrt(half + 2)
    return shift + mu * np.where(rng.random(size) * (1 + larger) < 1, larger, 1 / larger)


WALD = Family(
    "Wald",
    {"mu": POSITIVE, "lam": POSITIVE, "alpha": NON_NEGATIVE},
    POSITIVE,
    log_density=_wald_log_density,
    draw=_wald_draw,
    mean=lambda mu, _, shift: mu + shift,
    log_tail=_wald_log_tail,
    positional=["mu", "lam", "phi", "alpha"],
    defaults={"lam": 1, "alpha": 0},
    alternatives=[
        lambda mu, phi: {"mu": mu, "lam": apply("*", mu, phi)},
        lambda lam, phi: {"mu": apply("/", lam, phi), "lam": lam},
    ],
    bounds=lambda given: (given["alpha"], None),
)

SHIFTED_LOG_NORMAL = Family(
    "ShiftedLogNormal",
    {"mu": REAL, "sigma": POSITIVE, "shift": NON_NEGATIVE},
    POSITIVE,
    log_density=lambda x, mu, sigma, shift: np.where(
        x > shift, LOG_NORMAL.log_density(x - shift, mu, sigma), -np.inf
    ),
    draw=lambda rng, size, mu, sigma, shift: shift + rng.lognormal(mu, sigma, size),
    mean=lambda mu, sigma, shift: shift + exp(mu + sigma**2 / 2),
    log_tail=lambda xp, upper, x, mu, sigma, shift: LOG_NORMAL.guarded_tail(
        xp, upper, x - shift, mu, sigma
    ),
    log_concave_in=["mu"],
    bounds=lambda given: (given["shift"], None),
)
