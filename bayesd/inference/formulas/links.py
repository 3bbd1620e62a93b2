"""Each link: its inverse, and the units in which it puts default priors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.spreads import mean_and_sd

# The tangent of half an angle that is one degree short of pi.
_STEEPEST = 115


@dataclass(frozen=True)
class LinkScale:
    """Where a linear predictor lies, and how far one covariate typically moves it."""

    centre: float
    step: float


@dataclass(frozen=True)
class Link:
    """A link function, as far as an expansion needs it."""

    inverse: str
    """The text of its inverse, with `{}` for the linear predictor, or `{0}` if it recurs."""
    scale: Callable[[Array, Array, Array], LinkScale]
    """From the response on the scale of its mean, the offset, and the rows' positive weights."""


def typical_spread(values: Array, weights: Array) -> float:
    """Returns the weighted sd of some values or, if all are equal, their size (1 for zeros)."""
    return mean_and_sd(values, weights)[1] if np.ptp(values) else float(abs(values[0]) or 1)


def _identity_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    return LinkScale(np.average(y - offset, weights=weights), typical_spread(y - offset, weights))


def _log_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    centre = np.log(weights @ np.abs(y) or 0.5) - special.logsumexp(offset, b=weights)
    if not (positive := y > 0).any():
        return LinkScale(centre, 1)
    rates = np.log(y[positive]) - offset[positive]
    return LinkScale(centre, max(1, mean_and_sd(rates, weights[positive])[1]))


def _inverse_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    (mean, sd), size = mean_and_sd(y, weights), np.average(np.abs(y), weights=weights) or 1
    centre = np.sign(mean) / size - np.average(offset, weights=weights)
    return LinkScale(centre, max(1, sd / size) / size)


def _inverse_square_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    inverse = _inverse_scale(y, 0 * offset, weights)
    centre = inverse.centre**2 - np.average(offset, weights=weights)
    return LinkScale(centre, 2 * inverse.centre * inverse.step)


def _root_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    """A Poisson count's root has an sd of 1/2, which is the least step."""
    centre = np.sqrt(np.average(np.abs(y), weights=weights)) - np.average(offset, weights=weights)
    return LinkScale(centre, max(0.5, mean_and_sd(np.sqrt(np.abs(y)), weights)[1]))


def _softplus_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    """It is the log for a small mean, and the identity for a large one."""
    size = np.average(np.abs(y), weights=weights) or 0.5 / weights.sum()
    centre = size + np.log(-np.expm1(-size)) - np.average(offset, weights=weights)
    return LinkScale(centre, max(1, mean_and_sd(y, weights)[1]))


def _tan_half_scale(y: Array, offset: Array, weights: Array) -> LinkScale:
    """By quartiles, as an angle near pi has no bounded tangent."""
    low, middle, high = np.quantile(
        np.tan(y / 2) - offset, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf"
    ).clip(-_STEEPEST, _STEEPEST)
    return LinkScale(middle, max(1, (high - low) / 2))


def _share_link(inverse: str, link: Callable[[Any], Any], step: float) -> Link:
    def scale(y: Array, offset: Array, weights: Array) -> LinkScale:
        share, half = np.average(np.clip(y, 0, 1), weights=weights), 0.5 / max(weights.sum(), 1)
        share = half if share <= 0 else 1 - half if share >= 1 else share
        return LinkScale(link(share) - np.average(offset, weights=weights), step)

    return Link(inverse, scale)


LINKS = {
    "identity": Link("{}", _identity_scale),
    "log": Link("exp({})", _log_scale),
    "inverse": Link("1 / ({})", _inverse_scale),
    # Past zero it gives a negative mean, which is a bound of the model, and not an undefined one.
    "1/mu^2": Link("sqrt(abs({0})) / ({0})", _inverse_square_scale),
    # A plain square would give every posterior a mirror image.
    "sqrt": Link("max({}, 0)^2", _root_scale),
    "softplus": Link("softplus({})", _softplus_scale),
    "tan_half": Link("inv_tan_half({})", _tan_half_scale),
    "logit": _share_link("invlogit({})", special.logit, 1),
    "probit": _share_link("invprobit({})", special.ndtri, 0.6),
    "cloglog": _share_link("invcloglog({})", lambda p: np.log(-np.log1p(-p)), 1),
    "cauchit": _share_link("invcauchit({})", lambda p: np.tan(np.pi * (p - 0.5)), 1),
    "softmax": Link("softmax({})", lambda *_: LinkScale(0, 1)),
}
