"""Each link: its inverse, and the units in which it puts default priors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from inference.arrays import Array


@dataclass(frozen=True)
class Units:
    """Where a linear predictor lies, and how far a predictor typically moves it."""

    centre: float
    step: float


@dataclass(frozen=True)
class Link:
    inverse: str
    forward: Callable[[Any], Any]
    units: Callable[[Array, Array], Units]
    """From the response on the scale of its mean, and the offset."""


def typical_spread(values: Array) -> float:
    return float(values.std() or np.abs(values).mean() or 1)


def _identity_units(y: Array, offset: Array) -> Units:
    return Units((y - offset).mean(), typical_spread(y - offset))


def _log_units(y: Array, offset: Array) -> Units:
    rates = np.log(y[y > 0]) - offset[y > 0]
    total = np.abs(y).sum() or 0.5
    centre = np.log(total) - special.logsumexp(offset)
    return Units(centre, max(1, rates.std()) if len(rates) else 1)


def _inverse_units(y: Array, offset: Array) -> Units:
    size = np.abs(y).mean() or 1
    return Units(np.sign(y.mean()) / size - offset.mean(), max(1, y.std() / size) / size)


def _share_link(inverse: str, link: Callable[[Any], Any], step: float) -> Link:
    def units(y: Array, offset: Array) -> Units:
        share = np.clip(y, 0, 1).mean() if y.any() else 0.5 / len(y)
        return Units(link(share if share < 1 else 1 - 0.5 / len(y)) - offset.mean(), step)

    return Link(inverse, link, units)


LINKS = {
    "identity": Link("{}", np.positive, _identity_units),
    "log": Link("exp({})", np.log, _log_units),
    "inverse": Link("1 / ({})", np.reciprocal, _inverse_units),
    "logit": _share_link("invlogit({})", special.logit, 1),
    "probit": _share_link("invprobit({})", special.ndtri, 0.6),
    "cloglog": _share_link("invcloglog({})", lambda p: np.log(-np.log1p(-p)), 1),
    "softmax": Link("softmax({})", special.logit, lambda *_: Units(0, 1)),
}
ORDERED = {"logit": "OrderedLogistic", "probit": "OrderedProbit"}
