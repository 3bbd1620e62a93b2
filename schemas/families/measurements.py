"""Families of continuous responses."""

from bayesd.schemas.families.family import (
    HURDLE,
    KAPPA,
    OF_AMOUNTS,
    OF_REALS,
    OF_SHARES,
    SHAPE,
    SIGMA,
    Auxiliary,
    ResponseFamily,
)

_STUDENT = ResponseFamily(
    "StudentT({nu}, mu={mu}, sigma={sigma})",
    OF_REALS,
    "real",
    {"sigma": SIGMA, "nu": Auxiliary("Gamma(2, 0.1)", 10)},
)

FAMILIES = {
    "gaussian": ResponseFamily("Normal({mu}, {sigma})", OF_REALS, "real", {"sigma": SIGMA}),
    "student_t": _STUDENT,
    "student": _STUDENT,
    "lognormal": ResponseFamily("LogNormal({mu}, {sigma})", ("identity",), "log", {"sigma": SIGMA}),
    "gamma": ResponseFamily(
        "Gamma({alpha}, {alpha} / {mu})", OF_AMOUNTS, "amount", {"alpha": SHAPE}
    ),
    "beta": ResponseFamily("Beta(mu={mu}, nu={kappa})", OF_SHARES, "amount", {"kappa": KAPPA}),
    "weibull": ResponseFamily(
        "Weibull({alpha}, {mu} / exp(gammaln(1 + 1 / {alpha})))",
        OF_AMOUNTS,
        "amount",
        {"alpha": Auxiliary("LogNormal(0.5, 1.5)", 1.5, names=SHAPE.names)},
    ),
    "hurdle_lognormal": ResponseFamily(
        "HurdleLogNormal({psi}, {mu}, {sigma})",
        ("identity",),
        "log",
        {"psi": HURDLE, "sigma": SIGMA},
    ),
}
