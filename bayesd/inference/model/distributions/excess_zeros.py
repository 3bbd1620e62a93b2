"""Hurdle and inflated distributions, in which a part of their own gives zeros, or zeros and ones.

In each, `psi` is the chance that the value comes from the base distribution instead.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.model.distributions.continuous import BETA, GAMMA, tail_from_hazard
from bayesd.inference.model.distributions.discrete import (
    BINOMIAL,
    NEGATIVE_BINOMIAL,
    POISSON,
    poisson_draw,
)
from bayesd.inference.model.distributions.domains import (
    COUNT,
    FRACTION_OR_END,
    POSITIVE,
    PROBABILITY,
    ZERO_OR_FRACTION,
    ZERO_OR_POSITIVE,
    Domain,
)
from bayesd.inference.model.distributions.family import Family, Formula
from bayesd.inference.model.distributions.location_scale import LOG_NORMAL
from bayesd.inference.model.distributions.traits import Traits
from bayesd.inference.numerics.kernels import log_add_exp, softplus
from bayesd.inference.numerics.special import log_complement


def _log_chance(happened: Array, log_odds: Array) -> Any:
    """Of an event with these log odds if it happened, and else of its complement."""
    return -softplus((1 - 2.0 * happened) * log_odds)


def _with_zeros(name: str, base: Family, support: Domain, log_density: Formula) -> Family:
    """Zero with probability 1 - psi, and otherwise a draw from `base`."""
    draw, mean = base.draw, base.mean
    assert draw is not None and mean is not None

    def log_tail(xp: Any, upper: bool, x: Array, logit_psi: Array, *a: Array) -> Any:
        drawn = base.guarded_tail(xp, upper, x, *a) - xp.softplus(-logit_psi)
        return drawn if upper else xp.logaddexp(-xp.softplus(logit_psi), drawn)

    return replace(
        base,
        name=name,
        arguments={"psi": PROBABILITY, **base.arguments},
        support=support,
        log_density=log_density,
        draw=lambda rng, size, psi, *a: np.where(rng.random(size) < psi, draw(rng, size, *a), 0),
        mean=lambda psi, *a: psi * mean(*a),
        log_tail=log_tail,
        links={"psi": "logit", **base.links},
        log_concave_in=(),
        positional=["psi", *base.positional] if base.positional else (),
        traits=Traits(),
    )


def _hurdle(name: str, positive: Family, support: Domain) -> Family:
    def log_density(x: Array, logit_psi: Array, *a: Array) -> Any:
        return np.where(x == 0, 0, positive.log_density(x, *a)) + _log_chance(x != 0, logit_psi)

    family = _with_zeros(name, positive, support, log_density)
    return replace(family, log_concave_in=["psi", *positive.log_concave_in])


def _without_zero(base: Family, log_hazard: Formula, draw: Formula) -> Family:
    """A count given that it is not zero. Its first argument is the mean, with a log link.

    `log_hazard` takes `xp` and the linked arguments, and gives log(-log P(0)).
    """

    def log_kept(xp: Any, *a: Array) -> Any:
        return tail_from_hazard(xp, False, log_hazard(xp, *a))

    def log_tail(xp: Any, upper: bool, x: Array, *a: Array) -> Any:
        count, kept = xp.maximum(x, 1.0), log_kept(xp, *a)
        above = base.guarded_tail(xp, True, count, *a) - kept
        if upper:
            return xp.where(x < 1, 0.0, above)
        below = base.guarded_tail(xp, False, count, *a)
        # Each form is used where its difference keeps its digits, and kept finite elsewhere.
        less_zero = log_complement(xp, xp.minimum(-xp.exp(log_hazard(xp, *a)) - below, -1e-100))
        small, large = below + less_zero - kept, log_complement(xp, xp.minimum(above, -1.0))
        return xp.where(x < 1, -np.inf, xp.where(above < -1, large, small))

    return replace(
        base,
        arguments={**base.arguments, "mu": POSITIVE},
        log_density=lambda x, *a: base.log_density(x, *a) - log_kept(NUMPY, *a),
        draw=draw,
        mean=lambda mu, *a: np.exp(np.log(mu) - log_kept(NUMPY, np.log(mu), *a)),
        log_tail=log_tail,
    )


def _log_left(rng: np.random.Generator, size: Shape, hazard: Array) -> Any:
    """Minus the cumulative hazard at the first event, given that one comes before `hazard`."""
    return np.log1p(rng.random(size) * np.expm1(-hazard))


def _positive_poisson_draw(rng: np.random.Generator, size: Shape, mu: Array) -> Any:
    """The first event of a Poisson process, and those in the time that it leaves."""
    return 1 + poisson_draw(rng, size, np.maximum(mu + _log_left(rng, size, mu), 0))


def _positive_negative_binomial_draw(
    rng: np.random.Generator, size: Shape, mu: Array, alpha: Array
) -> Any:
    """Likewise, at a gamma rate, which the time of the first event has updated."""
    hazard = alpha * np.log1p(mu / alpha)
    odds = np.expm1(np.maximum(hazard + _log_left(rng, size, hazard), 0) / alpha)
    return 1 + poisson_draw(rng, size, rng.standard_gamma(alpha + 1, size) * odds)


def _negative_binomial_log_hazard(xp: Any, log_mu: Array, alpha: Array) -> Any:
    odds = log_mu - xp.log(alpha)
    return xp.log(alpha) + xp.where(odds < -40, odds, xp.log(xp.softplus(xp.maximum(odds, -40))))


HURDLE_LOG_NORMAL = _hurdle("HurdleLogNormal", LOG_NORMAL, ZERO_OR_POSITIVE)
HURDLE_GAMMA = _hurdle("HurdleGamma", GAMMA, ZERO_OR_POSITIVE)
HURDLE_POISSON = _hurdle(
    "HurdlePoisson", _without_zero(POISSON, lambda _, log_mu: log_mu, _positive_poisson_draw), COUNT
)
HURDLE_NEGATIVE_BINOMIAL = _hurdle(
    "HurdleNegativeBinomial",
    replace(
        _without_zero(
            NEGATIVE_BINOMIAL, _negative_binomial_log_hazard, _positive_negative_binomial_draw
        ),
        log_concave_in=(),
    ),
    COUNT,
)
# A beta value is never zero, so this is a hurdle in all but its customary name.
ZERO_INFLATED_BETA = _hurdle("ZeroInflatedBeta", BETA, ZERO_OR_FRACTION)


def _zero_inflated(base: Family) -> Family:
    def log_density(x: Array, logit_psi: Array, *a: Array) -> Any:
        counted = base.log_density(x, *a) - softplus(-logit_psi)
        return np.where(x == 0, log_add_exp(-softplus(logit_psi), counted), counted)

    return _with_zeros(f"ZeroInflated{base.name}", base, COUNT, log_density)


ZERO_INFLATED_POISSON = _zero_inflated(POISSON)
ZERO_INFLATED_NEGATIVE_BINOMIAL = _zero_inflated(NEGATIVE_BINOMIAL)
ZERO_INFLATED_BINOMIAL = _zero_inflated(BINOMIAL)


def _ends_log_density(x: Array, logit_psi: Array, logit_coi: Array, a: Array, b: Array) -> Any:
    inside = (x != 0) & (x != 1)
    given_part = np.where(inside, BETA.log_density(x, a, b), _log_chance(x == 1, logit_coi))
    return given_part + _log_chance(inside, logit_psi)


def _ends_log_tail(
    xp: Any, upper: bool, x: Array, logit_psi: Array, logit_coi: Array, a: Array, b: Array
) -> Any:
    end = -xp.softplus(logit_psi) - xp.softplus(-logit_coi if upper else logit_coi)
    return xp.logaddexp(end, BETA.guarded_tail(xp, upper, x, a, b) - xp.softplus(-logit_psi))


# `coi` is the chance of a one, given a zero or a one.
ZERO_ONE_INFLATED_BETA = Family(
    "ZeroOneInflatedBeta",
    {"psi": PROBABILITY, "coi": PROBABILITY, **BETA.arguments},
    FRACTION_OR_END,
    log_density=_ends_log_density,
    draw=lambda rng, size, psi, coi, a, b: np.where(
        rng.random(size) < psi, rng.beta(a, b, size), rng.random(size) < coi
    ),
    mean=lambda psi, coi, a, b: psi * a / (a + b) + (1 - psi) * coi,
    log_tail=_ends_log_tail,
    alternatives=BETA.alternatives,
    links={"psi": "logit", "coi": "logit"},
    log_concave_in=["psi", "coi"],
)
