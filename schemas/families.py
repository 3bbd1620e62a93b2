"""The families of a formula. Each entry is all that there is of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class Auxiliary:
    """A parameter other than the mean. `{spread}` in its prior is the response's sd."""

    prior: str
    typical: float | None
    """Where a formula for it is centred; None for the response's sd."""
    link: Literal["log", "logit"] = "log"
    follows_mean: bool = False
    """Whether it takes the mean's common terms, unless it is given a formula or a prior."""


_SIGMA = Auxiliary("HalfStudentT(4, {spread})", None)
_SHAPE = Auxiliary("LogNormal(1, 2)", 3)
_KAPPA = Auxiliary("LogNormal(2, 2)", 7)
_PSI = Auxiliary("Beta(1, 1)", 0.5, "logit")
_HURDLE = replace(_PSI, follows_mean=True)

_OF_REALS = ("identity", "log", "inverse")
_OF_AMOUNTS = ("log", "identity", "inverse")
_OF_COUNTS = ("log", "identity")
_OF_SHARES = ("logit", "probit", "cloglog")


@dataclass(frozen=True)
class ResponseFamily:
    """A family of a formula: the text of its likelihood, its links and its other parameters."""

    likelihood: str
    links: tuple[str, ...]
    """The first is the default."""
    response: Literal["real", "amount", "log", "count", "binary", "trials", "nominal", "ordinal"]
    """What its values are. `mu` describes the log of a `log` response."""
    auxiliaries: Mapping[str, Auxiliary] = field(default_factory=dict)


RESPONSE_FAMILIES = {
    "gaussian": ResponseFamily("Normal({mu}, {sigma})", _OF_REALS, "real", {"sigma": _SIGMA}),
    "student_t": ResponseFamily(
        "StudentT({nu}, mu={mu}, sigma={sigma})",
        _OF_REALS,
        "real",
        {"sigma": _SIGMA, "nu": Auxiliary("Gamma(2, 0.1)", 10)},
    ),
    "lognormal": ResponseFamily(
        "LogNormal({mu}, {sigma})", ("identity",), "log", {"sigma": _SIGMA}
    ),
    "gamma": ResponseFamily(
        "Gamma({alpha}, {alpha} / {mu})", _OF_AMOUNTS, "amount", {"alpha": _SHAPE}
    ),
    "beta": ResponseFamily("Beta(mu={mu}, nu={kappa})", _OF_SHARES, "amount", {"kappa": _KAPPA}),
    "weibull": ResponseFamily(
        "Weibull({alpha}, {mu} / exp(gammaln(1 + 1 / {alpha})))",
        _OF_AMOUNTS,
        "amount",
        {"alpha": Auxiliary("LogNormal(0.5, 1.5)", 1.5)},
    ),
    "bernoulli": ResponseFamily("Bernoulli({mu})", _OF_SHARES, "binary"),
    "binomial": ResponseFamily("Binomial({trials}, {mu})", _OF_SHARES, "trials"),
    "beta_binomial": ResponseFamily(
        "BetaBinomial({mu} * {kappa}, (1 - {mu}) * {kappa}, {trials})",
        _OF_SHARES,
        "trials",
        {"kappa": _KAPPA},
    ),
    "poisson": ResponseFamily("Poisson({mu})", _OF_COUNTS, "count"),
    "negative_binomial": ResponseFamily(
        "NegativeBinomial({mu}, {alpha})", _OF_COUNTS, "count", {"alpha": _SHAPE}
    ),
    "zero_inflated_poisson": ResponseFamily(
        "ZeroInflatedPoisson({psi}, {mu})", _OF_COUNTS, "count", {"psi": _PSI}
    ),
    "zero_inflated_negative_binomial": ResponseFamily(
        "ZeroInflatedNegativeBinomial({psi}, {mu}, {alpha})",
        _OF_COUNTS,
        "count",
        {"psi": _PSI, "alpha": _SHAPE},
    ),
    "hurdle_lognormal": ResponseFamily(
        "HurdleLogNormal({psi}, {mu}, {sigma})",
        ("identity",),
        "log",
        {"psi": _HURDLE, "sigma": _SIGMA},
    ),
    "categorical": ResponseFamily("Categorical({mu})", ("softmax",), "nominal"),
    "cumulative": ResponseFamily("{ordered}({mu}, threshold)", ("logit", "probit"), "ordinal"),
}
