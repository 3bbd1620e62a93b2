"""Logs of special functions, which keep their digits where the functions themselves underflow.

Like the operations, each takes the array library `xp` first, and so serves NumPy and PyTensor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# Below this a library's value is about to underflow, and the far tail is integrated in logs.
_FAR = 1e-250
_LAGUERRE = list(zip(*np.polynomial.laguerre.laggauss(3), strict=True))
# These stand in for infinite logs, which would leave a sum or a gradient undefined.
HUGE, _LARGEST_LOG = 1e100, 700
# Past this ratio of a beta's shapes, 1 - p has lost its digits, and the gamma limit holds.
_GAMMA_LIMIT = 1e7


def log_complement(xp: Any, log_p: Any) -> Any:
    """Returns log(1 - p), given log(p)."""
    return xp.log(-xp.expm1(log_p))


def log_mass(xp: Any, log_cdf: Callable[[Any], Any], lower: Any, upper: Any) -> Any:
    """Returns the log mass between two points, under a distribution symmetric about zero."""
    mirrored = lower > 0  # The left tail is the one that keeps its digits.
    near = log_cdf(xp.where(mirrored, -lower, upper))
    return near + log_complement(xp, log_cdf(xp.where(mirrored, -upper, lower)) - near)


def _log_far_tail(xp: Any, log_density: Callable[[Any], Any], point: Any, gradient: Any) -> Any:
    """The log mass beyond a point far down a log-concave density, whose log has this gradient.

    The density is all but exponential from there on, so three Gauss-Laguerre nodes give 11 digits.
    """
    height = log_density(point)
    # The clip acts only on rounding error, where the height is so large that it does not matter.
    excess = sum(
        weight * xp.exp(xp.clip(log_density(point - node / gradient) - height + node, -1, 0))
        for node, weight in _LAGUERRE
    )
    return height + xp.log(excess / xp.abs(gradient))


def log_gamma_tail(xp: Any, log_shape: Any, log_x: Any, *, upper: bool) -> Any:
    """Returns the log of the regularised incomplete gamma function: Q if `upper`, else P."""

    def far(a: Any, log_x: Any) -> Any:
        tail = _log_far_tail(xp, lambda u: a * u - xp.exp(u), log_x, a - xp.exp(log_x))
        return tail - xp.gammaln(a)

    a, log_x = xp.exp(log_shape), xp.clip(log_x, -HUGE, _LARGEST_LOG)
    plain = (xp.gammaincc if upper else xp.gammainc)(a, xp.exp(log_x))
    return xp.patched(xp.log(plain), plain < _FAR, far, a, log_x)


def log_beta_cdf(xp: Any, log_a: Any, log_b: Any, logit_p: Any) -> Any:
    """Returns the log of the regularised incomplete beta function, I_p(a, b)."""

    def far(a: Any, b: Any, logit_p: Any) -> Any:
        def log_density(t: Any) -> Any:
            return -a * xp.softplus(-t) - b * xp.softplus(t)

        gradient = a * xp.invlogit(-logit_p) - b * xp.invlogit(logit_p)
        return _log_far_tail(xp, log_density, logit_p, gradient) - xp.betaln(a, b)

    # Above the mean, it is the other tail that keeps its digits.
    above = logit_p > log_a - log_b
    a, b = xp.exp(xp.where(above, log_b, log_a)), xp.exp(xp.where(above, log_a, log_b))
    logit_p = xp.clip(xp.where(above, -logit_p, logit_p), -HUGE, HUGE)
    # In the limit only (a + (b - 1) / 2) log p matters, so a smaller `a` can take its place.
    capped = xp.minimum(a, _GAMMA_LIMIT * (1 + b))
    log_p = -xp.softplus(-logit_p) * (1 + (a - capped) / (capped + b / 2 - 0.5 * (a > capped)))
    plain = xp.betainc(capped, b, xp.exp(log_p))
    small = xp.patched(xp.log(plain), plain < _FAR, far, a, b, logit_p)
    return xp.where(above, log_complement(xp, small), small)
