"""Each link: its inverse, and the units in which it puts default priors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.spreads import mean_and_sd


@dataclass(frozen=True)
class Units:
    """Where a linear predictor lies, and how far a predictor typically moves it."""

    centre: float
    step: float


@dataclass(frozen=True)
class Link:
    inverse: str
    units: Callable[[Array, Array, Array], Units]
    """From the response on the scale of its mean, the offset, and the rows' positive weights."""


def typical_spread(values: Array, weights: Array) -> float:
    return mean_and_sd(values, weights)[1] if np.ptp(values) else float(abs(values[0]) or 1)


def _identity_units(y: Array, offset: Array, weights: Array) -> Units:
    return Units(np.average(y - offset, weights=weights), typical_spread(y - offset, weights))


def _log_units(y: Array, offset: Array, weights: Array) -> Units:
    centre = np.log(weights @ np.abs(y) or 0.5) - special.logsumexp(offset, b=weights)
    if not (positive := y > 0).any():
        return Units(centre, 1)
    rates = np.log(y[positive]) - offset[positive]
    return Units(centre, max(1, mean_and_sd(rates, weights[positive])[1]))


def _inverse_units(y: Array, offset: Array, weights: Array) -> Units:
    (mean, sd), size = mean_and_sd(y, weights), np.average(np.abs(y), weights=weights) or 1
    centre = np.sign(mean) / size - np.average(offset, weights=weights)
    return Units(centre, max(1, sd / size) / size)


def _share_link(inverse: str, link: Callable[[Any], Any], step: float) -> Link:
    def units(y: Array, offset: Array, weights: Array) -> Units:
        share, half = np.average(np.clip(y, 0, 1), weights=weights), 0.5 / max(weights.sum(), 1)
        share = half if share <= 0 else 1 - half if share >= 1 else share
        return Units(link(share) - np.average(offset, weights=weights), step)

    return Link(inverse, units)


LINKS = {
    "identity": Link("{}", _identity_units),
    "log": Link("exp({})", _log_units),
    "inverse": Link("1 / ({})", _inverse_units),
    "logit": _share_link("invlogit({})", special.logit, 1),
    "probit": _share_link("invprobit({})", special.ndtri, 0.6),
    "cloglog": _share_link("invcloglog({})", lambda p: np.log(-np.log1p(-p)), 1),
    "softmax": Link("softmax({})", lambda *_: Units(0, 1)),
}
ORDERED = {"logit": "OrderedLogistic", "probit": "OrderedProbit"}
