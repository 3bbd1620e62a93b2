"""How much each row says: `trials(n)`, `rate(exposure)`, `se(s)` and `weights(w)`."""

from dataclasses import KW_ONLY, dataclass
from typing import override

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.script import with_options
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.schemas.families.family import ResponseFamily


@dataclass(frozen=True)
class Trials(Addition):
    """The number of trials: `n`, and any `more`, as `cbind` gives successes and failures."""

    function = "trials"

    n: Expression
    _: KW_ONLY
    more: Expression | None = None

    def cells(self, reader: CovariateReader) -> Array:
        """Returns each row's number of trials."""
        return reader.cells(self.n) + (reader.cells(self.more) if self.more else 0)

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        if "{trials}" not in family.likelihood:
            raise GraphError('trials needs a family such as "binomial" or "beta_binomial".')

    @override
    def arguments(self, given: dict[str, str], reader: CovariateReader) -> dict[str, str]:
        return {"trials": " + ".join(map(reader.number, self.inputs))}


@dataclass(frozen=True)
class Rate(Addition):
    """A count's exposure. As in brms, it multiplies the mean, and a negative binomial's shape."""

    function = "rate"

    denom: Expression

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        if family.response != "count" or "psi" in family.auxiliaries:
            raise GraphError("rate needs a family of plain counts; else add offset(log(exposure)).")

    @override
    def arguments(self, given: dict[str, str], reader: CovariateReader) -> dict[str, str]:
        reader.refuse(reader.cells(self.denom) <= 0, "the exposure is not positive")
        exposure = reader.number(self.denom)
        # In the log, so that the model stays a generalised linear one.
        scaled = {"mu": f"exp(log({given['mu']}) + log({exposure}))"}
        return scaled | ({"alpha": f"{given['alpha']} * {exposure}"} if "alpha" in given else {})


@dataclass(frozen=True)
class StandardError(Addition):
    """Known standard errors. As in brms they replace sigma, unless `sigma=true` adds it to them."""

    function = "se"

    s: Expression
    _: KW_ONLY
    sigma: Expression | None = None

    def replaces_sigma(self, reader: CovariateReader) -> bool:
        """Whether the model has no sigma beside them."""
        return not (self.sigma and reader.cells(self.sigma).any())

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        if not family.likelihood.startswith(("Normal(", "StudentT(", "SkewNormal(")):
            raise GraphError('se needs "family": "gaussian", "student_t" or "skew_normal".')

    @override
    def arguments(self, given: dict[str, str], reader: CovariateReader) -> dict[str, str]:
        reader.refuse(reader.cells(self.s) < 0, "the standard error is negative")
        errors = reader.number(self.s)
        return {"sigma": f"sqrt({errors}^2 + {given['sigma']}^2)" if "sigma" in given else errors}


@dataclass(frozen=True)
class Weights(Addition):
    """What each row's log likelihood is multiplied by."""

    function = "weights"
    position = 9

    w: Expression
    _: KW_ONLY
    scale: Expression | None = None

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        scaling = [f"scale_weights={reader.number(self.scale)}"] if self.scale else []
        return with_options(likelihood, [f"weights={reader.number(self.w)}", *scaling])
