"""Families of counts, and of successes out of some trials."""

import math

from bayesd.schemas.families.family import (
    HU,
    INFLATION,
    KAPPA,
    OF_CHANCES,
    OF_COUNTS,
    SHAPE,
    ZI,
    Auxiliary,
    ResponseFamily,
)

_NEGATIVE_BINOMIAL = "NegativeBinomial({mu}, {alpha})"
_INFLATED = "ZeroInflatedNegativeBinomial({psi}, {mu}, {alpha})"
_ALPHA = Auxiliary("LogNormal({log_typical}, 2)", math.e, names=SHAPE.names, unit="per_exposure")
_SHAPE = _ALPHA.called("shape", "alpha")

FAMILIES = {
    "bernoulli": ResponseFamily("Bernoulli({mu})", OF_CHANCES, "binary"),
    "binomial": ResponseFamily("Binomial({trials}, {mu})", OF_CHANCES, "trials"),
    "beta_binomial": ResponseFamily(
        "BetaBinomial({mu} * {kappa}, (1 - {mu}) * {kappa}, {trials})",
        OF_CHANCES,
        "trials",
        {"kappa": KAPPA},
    ),
    "poisson": ResponseFamily("Poisson({mu})", OF_COUNTS, "count"),
    "negative_binomial": ResponseFamily(_NEGATIVE_BINOMIAL, OF_COUNTS, "count", {"alpha": _ALPHA}),
    "negbinomial": ResponseFamily(_NEGATIVE_BINOMIAL, OF_COUNTS, "count", {"alpha": _SHAPE}),
    "geometric": ResponseFamily(_NEGATIVE_BINOMIAL, OF_COUNTS, "count", constants={"alpha": "1"}),
    "zero_inflated_poisson": ResponseFamily(
        "ZeroInflatedPoisson({psi}, {mu})", OF_COUNTS, "count", {"psi": INFLATION}
    ),
    "zero_inflated_negative_binomial": ResponseFamily(
        _INFLATED, OF_COUNTS, "count", {"psi": INFLATION, "alpha": _ALPHA}
    ),
    "zero_inflated_negbinomial": ResponseFamily(
        _INFLATED, OF_COUNTS, "count", {"psi": ZI, "alpha": _SHAPE}
    ),
    "zero_inflated_binomial": ResponseFamily(
        "ZeroInflatedBinomial({psi}, {trials}, {mu})", OF_CHANCES, "trials", {"psi": ZI}
    ),
    "hurdle_poisson": ResponseFamily(
        "HurdlePoisson({psi}, {mu})", OF_COUNTS, "count", {"psi": HU}, atoms=(0,)
    ),
    "hurdle_negbinomial": ResponseFamily(
        "HurdleNegativeBinomial({psi}, {mu}, {alpha})",
        OF_COUNTS,
        "count",
        {"psi": HU, "alpha": _SHAPE},
        atoms=(0,),
    ),
}
