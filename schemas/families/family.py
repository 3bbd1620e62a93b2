"""What an entry among a formula's families holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

COMPLEMENTS = ("zi", "hu", "zoi")
"""Names under which a parameter is one minus what its likelihood takes."""


@dataclass(frozen=True)
class Auxiliary:
    """A parameter other than the mean."""

    prior: str
    """It may hold its `unit`, rounded as `{spread}` or exactly as `{bound}`; or `{log_typical}`."""
    typical: float
    """Where a formula for it is centred, in its `unit`."""
    link: Literal["log", "logit", "identity"] = "log"
    follows_mean: bool = False
    """Whether it takes the mean's common terms, unless it is given a formula or a prior."""
    names: tuple[str, ...] = ()
    """What a user may call it, the default first. If there are none, its key in the family."""
    unit: Literal["sd", "least", "wald", "per_exposure"] | None = None
    """What it scales with: the response's sd, its least value, its shape as an inverse Gaussian
    sample, or the inverse of the exposure in `rate()`."""
    interior: bool = False
    """Whether it is a probability that cannot be fixed at 0 or 1."""

    def called(self, *names: str) -> "Auxiliary":
        """Returns it with these `names`."""
        return replace(self, names=names)


@dataclass(frozen=True)
class ResponseFamily:
    """A family of a formula: the text of its likelihood, its links and its other parameters."""

    likelihood: str
    links: tuple[str, ...]
    """The first is the default."""
    response: str
    """What its values are: `real`, `amount`, `log` (`mu` describes their log), `count`, `binary`,
    `trials`, `angle`, `nominal`, `ordinal`, or a kind that a `Regression` of its own takes."""
    auxiliaries: Mapping[str, Auxiliary] = field(default_factory=dict)
    """By their keys in `likelihood`."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """The texts of those arguments that are no parameter, by their keys."""
    atoms: tuple[float, ...] = ()
    """The values that come only from a part of their own, and so say nothing of `mu`."""


SIGMA = Auxiliary("HalfStudentT(4, {spread})", 1, unit="sd")
SHAPE = Auxiliary("LogNormal(1, 2)", 3, names=("alpha", "shape"))
KAPPA = Auxiliary("LogNormal(2, 2)", 7, names=("kappa", "phi"))
INFLATION = Auxiliary("Beta(1, 1)", 0.5, "logit", names=("psi", "zi"), interior=True)
HURDLE = replace(INFLATION, follows_mean=True, names=("psi", "hu"))
ZI, HU = INFLATION.called("zi", "psi"), HURDLE.called("hu", "psi")

OF_REALS = ("identity", "log", "inverse", "softplus")
OF_AMOUNTS = ("log", "identity", "inverse", "softplus")
OF_COUNTS = ("log", "identity", "sqrt", "softplus")
OF_SHARES = ("logit", "probit", "cloglog")
OF_CHANCES = (*OF_SHARES, "cauchit", "log", "identity")
"""The last two give risk ratios and risk differences, and do not keep a mean below 1."""
