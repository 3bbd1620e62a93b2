"""Each family's likelihood, its links, and its other parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import special

from inference.arrays import Array
from inference.model.distributions.domains import POSITIVE, PROBABILITY, Domain


@dataclass(frozen=True)
class Units:
    """Where a linear predictor lies, and how far a predictor typically moves it."""

    centre: float
    step: float


@dataclass(frozen=True)
class Link:
    inverse: str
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


@dataclass(frozen=True)
class Auxiliary:
    """A parameter other than the mean. `{spread}` in its prior is the response's sd."""

    prior: str
    typical: float | None
    """Where a formula for it is centred; None for the response's sd."""
    domain: Domain = POSITIVE
    link: str = "log"


_SIGMA = Auxiliary("HalfStudentT(4, {spread})", None)
_SHAPE = Auxiliary("LogNormal(1, 2)", 3)
_KAPPA = Auxiliary("LogNormal(2, 2)", 7)
_PSI = Auxiliary("Beta(1, 1)", 0.5, PROBABILITY, "logit")

_OF_REALS = ("identity", "log", "inverse")
_OF_AMOUNTS = ("log", "identity", "inverse")
_OF_COUNTS = ("log", "identity")
_OF_SHARES = ("logit", "probit", "cloglog")


@dataclass(frozen=True)
class Family:
    likelihood: str
    links: tuple[str, ...]
    """The first is the default."""
    response: Literal["real", "amount", "log", "count", "binary", "trials", "nominal", "ordinal"]
    """What its values are. `mu` describes the log of a `log` response."""
    auxiliaries: Mapping[str, Auxiliary] = field(default_factory=dict)


FAMILIES = {
    "gaussian": Family("Normal({mu}, {sigma})", _OF_REALS, "real", {"sigma": _SIGMA}),
    "student_t": Family(
        "StudentT({nu}, mu={mu}, sigma={sigma})",
        _OF_REALS,
        "real",
        {"sigma": _SIGMA, "nu": Auxiliary("Gamma(2, 0.1)", 10)},
    ),
    "lognormal": Family("LogNormal({mu}, {sigma})", ("identity",), "log", {"sigma": _SIGMA}),
    "gamma": Family("Gamma({alpha}, {alpha} / {mu})", _OF_AMOUNTS, "amount", {"alpha": _SHAPE}),
    "beta": Family("Beta(mu={mu}, nu={kappa})", _OF_SHARES, "amount", {"kappa": _KAPPA}),
    "weibull": Family(
        "Weibull({alpha}, {mu} / exp(gammaln(1 + 1 / {alpha})))",
        _OF_AMOUNTS,
        "amount",
        {"alpha": Auxiliary("LogNormal(0.5, 1.5)", 1.5)},
    ),
    "bernoulli": Family("Bernoulli({mu})", _OF_SHARES, "binary"),
    "binomial": Family("Binomial({trials}, {mu})", _OF_SHARES, "trials"),
    "beta_binomial": Family(
        "BetaBinomial({mu} * {kappa}, (1 - {mu}) * {kappa}, {trials})",
        _OF_SHARES,
        "trials",
        {"kappa": _KAPPA},
    ),
    "poisson": Family("Poisson({mu})", _OF_COUNTS, "count"),
    "negative_binomial": Family(
        "NegativeBinomial({mu}, {alpha})", _OF_COUNTS, "count", {"alpha": _SHAPE}
    ),
    "zero_inflated_poisson": Family(
        "ZeroInflatedPoisson({psi}, {mu})", _OF_COUNTS, "count", {"psi": _PSI}
    ),
    "zero_inflated_negative_binomial": Family(
        "ZeroInflatedNegativeBinomial({psi}, {mu}, {alpha})",
        _OF_COUNTS,
        "count",
        {"psi": _PSI, "alpha": _SHAPE},
    ),
    "hurdle_lognormal": Family(
        "HurdleLogNormal({psi}, {mu}, {sigma})",
        ("identity",),
        "log",
        {"psi": _PSI, "sigma": _SIGMA},
    ),
    "categorical": Family("Categorical({mu})", ("softmax",), "nominal"),
    "cumulative": Family("{ordered}({mu}, threshold)", ("logit", "probit"), "ordinal"),
}
ORDERED = {"logit": "OrderedLogistic", "probit": "OrderedProbit"}
