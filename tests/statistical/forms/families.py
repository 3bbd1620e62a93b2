"""Skewed, circular, hurdle and inflated families, simulated from brms's definitions by SciPy."""

import numpy as np
from scipy import stats
from scipy.special import expit

from tests.statistical.forms.form import Form


def skew_normal(mu, sigma, alpha):
    mean, variance = stats.skewnorm.stats(alpha)
    scale = sigma / np.sqrt(variance)
    return stats.skewnorm(alpha, mu - scale * mean, scale)


def exgaussian(mu, sigma, beta):
    return stats.exponnorm(beta / sigma, mu - beta, sigma)


def asym_laplace(mu, sigma, quantile):
    odds, variance = quantile / (1 - quantile), quantile * (1 - quantile)
    return stats.laplace_asymmetric(np.sqrt(odds), mu, sigma / np.sqrt(variance))


def negbinomial(mu, shape):
    return stats.nbinom(shape, shape / (shape + mu))


def beta(mu, phi):
    return stats.beta(mu * phi, (1 - mu) * phi)


# Each family's law, apart from any atoms of its own, from `mu` and its other parameters by name.
LAWS = {
    "exponential": lambda mu: stats.expon(scale=mu),
    "geometric": lambda mu: negbinomial(mu, 1),
    "skew_normal": skew_normal,
    "exgaussian": exgaussian,
    "shifted_lognormal": lambda mu, sigma, ndt: stats.lognorm(sigma, ndt, np.exp(mu)),
    "asym_laplace": asym_laplace,
    "inverse_gaussian": lambda mu, shape: stats.invgauss(mu / shape, scale=shape),
    "von_mises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "hurdle_poisson": stats.poisson,
    "hurdle_negbinomial": negbinomial,
    "hurdle_gamma": lambda mu, shape: stats.gamma(shape, scale=mu / shape),
    "zero_inflated_binomial": lambda mu: stats.binom(TRIALS, mu),
    "zero_inflated_beta": beta,
    "zero_one_inflated_beta": beta,
}
TRIALS = 12
ATOMS = ("hu", "zi", "zoi", "coi")


def base_law(family, mu, others):
    return LAWS[family](mu, **{name: v for name, v in others.items() if name not in ATOMS})


def drawn(rng, family, mu, others):
    law, rows = base_law(family, mu, others), len(mu)
    if "hu" in others and hasattr(law, "pmf"):
        y = law.isf(law.sf(0) * rng.random(rows))
    else:
        y = law.rvs(random_state=rng)
    chance = sum(others.get(name, 0) for name in ATOMS[:3])
    return np.where(rng.random(rows) < chance, rng.random(rows) < others.get("coi", 0), y)


INVERSES = {"identity": lambda eta: eta, "log": np.exp, "logit": expit}
INVERSES["tan_half"] = lambda eta: 2 * np.arctan(eta)
PRIORS = {
    **dict.fromkeys(["sigma", "beta"], ("LogNormal", -0.7, 0.3)),
    **dict.fromkeys(["shape", "kappa"], ("LogNormal", 1.3, 0.3)),
    **dict.fromkeys([*ATOMS, "quantile"], ("Beta", 4, 8)),
    "phi": ("LogNormal", 2.3, 0.3),
    "alpha": ("Normal", 2, 1),
    "ndt": ("LogNormal", 0, 0.2),
    "Intercept": ("Normal", 0.5, 0.3),
    "x": ("Normal", 0, 0.3),
}


def form(family, link, *others):
    def simulate(rng, rows):
        truth = {name: getattr(rng, own[0].lower())(*own[1:]) for name, own in priors.items()}
        x = rng.normal(size=rows)
        mu = INVERSES[link](truth["Intercept"] + truth["x"] * x)
        return truth, {"y": drawn(rng, family, mu, {name: truth[name] for name in others}), "x": x}

    priors = {name: PRIORS[name] for name in ("Intercept", "x", *others)}
    formula = f"y | trials({TRIALS}) ~ x" if "_binomial" in family else "y ~ x"
    texts = {name: "{}({}, {})".format(*own) for name, own in priors.items()}
    in_r = family.replace("inverse_", "inverse.")
    return Form(
        {"formula": formula, "family": family, "link": link, "priors": texts},
        simulate,
        f'f <- bf({formula}, family = brmsfamily("{in_r}", "{link}"))',
    )


FORMS = {
    family: form(family, *details)
    for family, details in {
        "exponential": ["log"],
        "geometric": ["log"],
        "skew_normal": ["identity", "sigma", "alpha"],
        "exgaussian": ["identity", "sigma", "beta"],
        "shifted_lognormal": ["identity", "sigma", "ndt"],
        "asym_laplace": ["identity", "sigma", "quantile"],
        "inverse_gaussian": ["log", "shape"],
        "von_mises": ["tan_half", "kappa"],
        "hurdle_poisson": ["log", "hu"],
        "hurdle_negbinomial": ["log", "hu", "shape"],
        "hurdle_gamma": ["log", "hu", "shape"],
        "zero_inflated_binomial": ["logit", "zi"],
        "zero_inflated_beta": ["logit", "zi", "phi"],
        "zero_one_inflated_beta": ["logit", "zoi", "coi", "phi"],
    }.items()
}
