"""Ordered categories 0 to K, by the chances of the K steps between them (Tutz 1990)."""

from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import constant
from bayesd.inference.model.distributions.discrete import ORDERED_LOGISTIC, categorical_draw, pick
from bayesd.inference.model.distributions.domains import (
    COUNT,
    INCREASING,
    PROBABILITY,
    REAL,
    Domain,
)
from bayesd.inference.model.distributions.family import Family, Formula
from bayesd.inference.numerics.kernels import exp, softplus

_CHANCES = Domain(
    "a vector of numbers between 0 and 1", lambda p: PROBABILITY.contains(p).all(axis=-1), rank=1
)
# Log odds beyond this are certainty. Infinite ones would meet as inf - inf.
_CERTAIN = 1e4


def _stopping_log_density(x: Array, log_odds: Array) -> Any:
    count = log_odds.shape[-1]
    steps, reached = np.arange(count), x[..., None]
    against = softplus((1 - 2 * (steps == reached)) * log_odds)
    return np.where(x <= count, -np.where(steps <= reached, against, 0).sum(-1), -np.inf)


def _stopping_masses(p: Array) -> Array:
    ones = np.ones((*p.shape[:-1], 1))
    reached = np.concatenate([ones, np.cumprod(1 - p, axis=-1)], axis=-1)
    return np.asarray(reached * np.concatenate([p, ones], axis=-1))


def _adjacent_log_density(x: Array, log_odds: Array) -> Any:
    count, log_odds = log_odds.shape[-1], np.clip(log_odds, -_CERTAIN, _CERTAIN)
    log_total: Any = 0  # By Horner's rule: 1 + a + ab + abc is 1 + a (1 + b (1 + c)).
    for step in reversed(range(count)):
        log_total = softplus(log_odds[..., step] + log_total)
    climbed = np.where(np.arange(count) < x[..., None], log_odds, 0).sum(-1)
    return np.where(x <= count, climbed - log_total, -np.inf)


def _adjacent_masses(p: Array) -> Array:
    with np.errstate(divide="ignore"):
        log_odds = np.clip(np.log(p) - np.log1p(-p), -_CERTAIN, _CERTAIN)
    logs = np.concatenate([np.zeros((*p.shape[:-1], 1)), np.cumsum(log_odds, axis=-1)], axis=-1)
    weights = exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _by_steps(name: str, log_density: Formula, masses: Formula) -> Family:
    return Family(
        name,
        {"p": _CHANCES},
        COUNT,
        log_density=log_density,
        draw=lambda rng, size, p: categorical_draw(rng, size, masses(p)),
        mean=lambda p: masses(p) @ np.arange(p.shape[-1] + 1),
        links={"p": "logit"},
        log_concave_in=["p"],
        bounds=lambda given: (constant(0), constant(given["p"].shape[-1])),
        traits=ORDERED_LOGISTIC.traits,
    )


STOPPING_RATIO = _by_steps("StoppingRatio", _stopping_log_density, _stopping_masses)
"""`p[k]` is the chance of k, given k or more."""
CONTINUATION_RATIO = _by_steps(
    "ContinuationRatio",
    lambda x, log_odds: _stopping_log_density(x, -log_odds),
    lambda p: _stopping_masses(1 - p),
)
"""`p[k]` is the chance of more than k, given k or more."""
ADJACENT_CATEGORY = _by_steps("AdjacentCategory", _adjacent_log_density, _adjacent_masses)
"""`p[k]` is the chance of k + 1, given k or k + 1."""


def _cloglog_log_density(x: Array, eta: Array, cutpoints: Array) -> Any:
    """It outlasts the hazard up to the cut point below, but not that between there and above."""
    count = cutpoints.shape[-1]
    log_shares = pick(np.log(-np.expm1(-np.diff(cutpoints, append=np.inf))), x - 1, 0)
    # The last category has no end. A finite stand-in keeps the gradient finite.
    between = np.where(x < count, pick(cutpoints, x, 0) + log_shares - eta, 0)
    ends = np.where(x < count, np.log(-np.expm1(-exp(np.minimum(between, 10)))), 0)
    return np.where(x <= count, ends - exp(pick(cutpoints, x - 1, -np.inf) - eta), -np.inf)


ORDERED_CLOGLOG = Family(
    "OrderedCloglog",
    {"eta": REAL, "cutpoints": INCREASING},
    COUNT,
    log_density=_cloglog_log_density,
    log_concave_in=["eta"],
    draw=lambda rng, size, eta, cuts: ((eta - rng.gumbel(size=size))[..., None] > cuts).sum(-1),
    mean=lambda eta, cuts: np.exp(-np.exp(cuts - eta[..., None])).sum(axis=-1),
    bounds=ORDERED_LOGISTIC.bounds,
    traits=ORDERED_LOGISTIC.traits,
)
"""The chance of k or less is `invcloglog(cutpoints[k] - eta)`."""
