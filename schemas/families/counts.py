"""Families of counts, and of successes out of some trials."""

from bayesd.schemas.families.family import (
    INFLATION,
    KAPPA,
    OF_COUNTS,
    OF_SHARES,
    SHAPE,
    ResponseFamily,
)

_NEGATIVE_BINOMIAL = "NegativeBinomial({mu}, {alpha})"
_INFLATED = "ZeroInflatedNegativeBinomial({psi}, {mu}, {alpha})"
_SHAPE, _ZI = SHAPE.called("shape", "alpha"), INFLATION.called("zi", "psi")

FAMILIES = {
    "bernoulli": ResponseFamily("Bernoulli({mu})", OF_SHARES, "binary"),
    "binomial": ResponseFamily("Binomial({trials}, {mu})", OF_SHARES, "trials"),
    "beta_binomial": ResponseFamily(
        "BetaBinomial({mu} * {kappa}, (1 - {mu}) * {kappa}, {trials})",
        OF_SHARES,
        "trials",
        {"kappa": KAPPA},
    ),
    "poisson": ResponseFamily("Poisson({mu})", OF_COUNTS, "count"),
    "negative_binomial": ResponseFamily(_NEGATIVE_BINOMIAL, OF_COUNTS, "count", {"alpha": SHAPE}),
    "negbinomial": ResponseFamily(_NEGATIVE_BINOMIAL, OF_COUNTS, "count", {"alpha": _SHAPE}),
    "zero_inflated_poisson": ResponseFamily(
        "ZeroInflatedPoisson({psi}, {mu})", OF_COUNTS, "count", {"psi": INFLATION}
    ),
    "zero_inflated_negative_binomial": ResponseFamily(
        _INFLATED, OF_COUNTS, "count", {"psi": INFLATION, "alpha": SHAPE}
    ),
    "zero_inflated_negbinomial": ResponseFamily(
        _INFLATED, OF_COUNTS, "count", {"psi": _ZI, "alpha": _SHAPE}
    ),
}
