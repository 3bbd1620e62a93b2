"""What an entry among a formula's families holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

COMPLEMENTS = ("zi", "hu")
"""Names under which a parameter is one minus what its likelihood takes."""


@dataclass(frozen=True)
class Auxiliary:
    """A parameter other than the mean. `{spread}` in its prior is the response's sd."""

    prior: str
    typical: float | None
    """Where a formula for it is centred; None for the response's sd."""
    link: Literal["log", "logit", "identity"] = "log"
    follows_mean: bool = False
    """Whether it takes the mean's common terms, unless it is given a formula or a prior."""
    names: tuple[str, ...] = ()
    """What a user may call it, the default first. If there are none, its key in the family."""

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
    `trials`, `nominal`, `ordinal`, or a kind that a `Regression` of its own takes."""
    auxiliaries: Mapping[str, Auxiliary] = field(default_factory=dict)
    """By their keys in `likelihood`."""


SIGMA = Auxiliary("HalfStudentT(4, {spread})", None)
SHAPE = Auxiliary("LogNormal(1, 2)", 3, names=("alpha", "shape"))
KAPPA = Auxiliary("LogNormal(2, 2)", 7, names=("kappa", "phi"))
INFLATION = Auxiliary("Beta(1, 1)", 0.5, "logit", names=("psi", "zi"))
HURDLE = replace(INFLATION, follows_mean=True, names=("psi", "hu"))

OF_REALS = ("identity", "log", "inverse")
OF_AMOUNTS = ("log", "identity", "inverse")
OF_COUNTS = ("log", "identity")
OF_SHARES = ("logit", "probit", "cloglog")
