"""Hurdle and zero-inflated distributions."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.distributions.continuous import GAMMA
from bayesd.inference.model.distributions.discrete import NEGATIVE_BINOMIAL, POISSON
from bayesd.inference.model.distributions.domains import (
    COUNT,
    PROBABILITY,
    ZERO_OR_POSITIVE,
    Domain,
)
from bayesd.inference.model.distributions.family import Family, Formula
from bayesd.inference.model.distributions.location_scale import LOG_NORMAL
from bayesd.inference.model.distributions.traits import Traits
from bayesd.inference.numerics.kernels import log, log1p, log_add_exp


def _with_zeros(name: str, base: Family, support: Domain, log_density: Formula) -> Family:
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
        traits=Traits(),
    )


def _hurdle(base: Family) -> Family:
    def log_density(x: Array, psi: Array, *a: Array) -> Any:
        return np.where(x == 0, log1p(-psi), log(psi) + base.log_density(x, *a))

    return _with_zeros(f"Hurdle{base.name}", base, ZERO_OR_POSITIVE, log_density)


HURDLE_LOG_NORMAL = _hurdle(LOG_NORMAL)
HURDLE_GAMMA = _hurdle(GAMMA)


def _zero_inflated(base: Family) -> Family:
    def log_density(x: Array, psi: Array, *a: Array) -> Any:
        counted = log(psi) + base.log_density(x, *a)
        return np.where(x == 0, log_add_exp(log1p(-psi), counted), counted)

    return _with_zeros(f"ZeroInflated{base.name}", base, COUNT, log_density)


ZERO_INFLATED_POISSON = _zero_inflated(POISSON)
ZERO_INFLATED_NEGATIVE_BINOMIAL = _zero_inflated(NEGATIVE_BINOMIAL)
