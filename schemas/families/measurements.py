"""Families of continuous responses."""

from bayesd.schemas.families.family import (
    HU,
    HURDLE,
    INFLATION,
    KAPPA,
    OF_AMOUNTS,
    OF_CHANCES,
    OF_REALS,
    SHAPE,
    SIGMA,
    ZI,
    Auxiliary,
    ResponseFamily,
)

_STUDENT = ResponseFamily(
    "StudentT({nu}, mu={mu}, sigma={sigma})",
    OF_REALS,
    "real",
    {"sigma": SIGMA, "nu": Auxiliary("Gamma(2, 0.1)", 10)},
)
_WALD = ResponseFamily(
    "Wald({mu}, {shape})",
    ("1/mu^2", *OF_AMOUNTS),
    "amount",
    {"shape": Auxiliary("LogNormal({log_typical}, 2)", 1, unit="wald")},
)
# The likelihood levels off toward a half-normal, so a normal prior would be widened without end.
_SLANT = Auxiliary("StudentT(7, 0, 4)", 0, "identity")
_PHI = KAPPA.called("phi", "kappa")

FAMILIES = {
    "gaussian": ResponseFamily("Normal({mu}, {sigma})", OF_REALS, "real", {"sigma": SIGMA}),
    "student_t": _STUDENT,
    "student": _STUDENT,
    "lognormal": ResponseFamily("LogNormal({mu}, {sigma})", ("identity",), "log", {"sigma": SIGMA}),
    "gamma": ResponseFamily(
        "Gamma({alpha}, {alpha} / {mu})", OF_AMOUNTS, "amount", {"alpha": SHAPE}
    ),
    "beta": ResponseFamily("Beta(mu={mu}, nu={kappa})", OF_CHANCES, "amount", {"kappa": KAPPA}),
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
        atoms=(0,),
    ),
    "hurdle_gamma": ResponseFamily(
        "HurdleGamma({psi}, {alpha}, {alpha} / {mu})",
        OF_AMOUNTS,
        "amount",
        {"psi": HU, "alpha": SHAPE.called("shape", "alpha")},
        atoms=(0,),
    ),
    "zero_inflated_beta": ResponseFamily(
        "ZeroInflatedBeta({psi}, mu={mu}, nu={kappa})",
        OF_CHANCES,
        "amount",
        {"psi": ZI, "kappa": _PHI},
        atoms=(0,),
    ),
    "zero_one_inflated_beta": ResponseFamily(
        "ZeroOneInflatedBeta({psi}, {coi}, mu={mu}, nu={kappa})",
        OF_CHANCES,
        "amount",
        {
            "psi": INFLATION.called("zoi", "psi"),
            "coi": Auxiliary("Beta(1, 1)", 0.5, "logit"),
            "kappa": _PHI,
        },
        atoms=(0, 1),
    ),
    "exponential": ResponseFamily("Exponential(scale={mu})", OF_AMOUNTS, "amount"),
    "inverse_gaussian": _WALD,
    "inverse.gaussian": _WALD,
    "skew_normal": ResponseFamily(
        "SkewNormal({alpha}, mean={mu}, std={sigma})",
        OF_REALS,
        "real",
        {"sigma": SIGMA, "alpha": _SLANT},
    ),
    "exgaussian": ResponseFamily(
        "ExGaussian({mu} - {beta}, {sigma}, {beta})",
        OF_REALS,
        "real",
        {"sigma": SIGMA, "beta": SIGMA},
    ),
    "shifted_lognormal": ResponseFamily(
        "ShiftedLogNormal({mu}, {sigma}, {ndt})",
        ("identity",),
        "log",
        {"sigma": SIGMA, "ndt": Auxiliary("Uniform(0, {bound})", 0.5, unit="least")},
    ),
    "asym_laplace": ResponseFamily(
        "AsymmetricLaplace(q={quantile}, mu={mu}, b=sqrt({quantile} * (1 - {quantile})) / {sigma})",
        OF_REALS,
        "real",
        {"sigma": SIGMA, "quantile": Auxiliary("Beta(1, 1)", 0.5, "logit", interior=True)},
    ),
    "von_mises": ResponseFamily(
        "VonMises({mu}, {kappa})",
        ("tan_half", "identity"),
        "angle",
        {"kappa": Auxiliary("LogNormal(1, 2)", 3)},
    ),
}
