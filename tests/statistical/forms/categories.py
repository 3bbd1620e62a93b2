"""Ordinal families, correlated responses, compositions and mixtures."""

import numpy as np
from scipy import special, stats

from tests.statistical.forms.form import Form

INVERSES = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


def masses(family, link, eta, thresholds):
    """Each row's probability of each category, as brms defines it. `eta` is (rows, 1 or steps)."""
    cdf, ones = INVERSES[link], np.ones((len(eta), 1))
    if family == "cumulative":
        return np.diff(cdf(thresholds - eta), prepend=0, append=1)
    onward = 1 - cdf(thresholds - eta) if family == "sratio" else cdf(eta - thresholds)
    reached = np.c_[ones, onward.cumprod(axis=1)]
    if family != "acat":
        return reached * np.c_[1 - onward, ones]
    weights = reached * np.c_[(1 - onward)[:, ::-1].cumprod(axis=1)[:, ::-1], ones]
    return weights / weights.sum(axis=1, keepdims=True)


def ordinal(family, link):
    is_cumulative = family == "cumulative"
    terms = "x" if is_cumulative else "x + cs(z)"

    def simulate(rng, rows):
        (x, z), slope = rng.normal(size=(2, rows)), rng.normal(0, 0.5)
        thresholds, own = rng.normal(0, 0.7, 3), rng.normal(0, 0.5, 3) * (not is_cumulative)
        thresholds = np.sort(thresholds) if is_cumulative else thresholds
        chances = masses(family, link, slope * x[:, None] + np.outer(z, own), thresholds)
        truth = {"x": slope, "threshold[0]": thresholds[0], "threshold[2]": thresholds[2]}
        truth |= {} if is_cumulative else {"cs(z)[1]": own[1]}
        return truth, {"y": 1 + rng.multinomial(1, chances).argmax(axis=1), "x": x, "z": z}

    priors = {"threshold": "Normal(0, 0.7)", "x": "Normal(0, 0.5)"}
    priors |= {} if is_cumulative else {"cs(z)": "Normal(0, 0.5)"}
    return Form(
        {"formula": f"y ~ {terms}", "family": family, "link": link, "priors": priors},
        simulate,
        f'f <- bf(y ~ {terms}, family = {family}("{link}"))',
        lambda rows: {"levels": {"y": [1, 2, 3, 4]}},
    )


def correlated(family):
    def simulate(rng, rows):
        x, (a, b), sds = rng.normal(size=rows), rng.normal(size=(2, 2)), rng.lognormal(0, 0.3, 2)
        rho, nu = 2 * rng.beta(2, 2) - 1, rng.gamma(20, 0.25)
        errors = sds * rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], rows)
        truth = {"y_x": b[0], "z_Intercept": a[1], "z_sigma": sds[1], "rescor[y,z]": rho}
        if family == "student":
            truth["nu"], errors = nu, errors * np.sqrt(nu / rng.chisquare(nu, (rows, 1)))
        y, z = (a + np.outer(x, b) + errors).T
        return truth, {"y": y, "z": z, "x": x}

    priors = dict.fromkeys(["y_Intercept", "y_x", "z_Intercept", "z_x"], "Normal(0, 1)")
    priors |= dict.fromkeys(["y_sigma", "z_sigma"], "LogNormal(0, 0.3)")
    priors |= {"rescor": "LKJCorr(eta=2)"} | ({"nu": "Gamma(20, 4)"} if family == "student" else {})
    return Form(
        {"formula": "mvbind(y, z) ~ x", "family": family, "priors": priors},
        simulate,
        f"f <- bf(mvbind(y, z) ~ x, family = {family}()) + set_rescor(TRUE)",
    )


def composition(family):
    has_trials = family == "multinomial"

    def simulate(rng, rows):
        x, (a, b), phi = rng.normal(size=rows), rng.normal(0, 0.5, (2, 2)), rng.lognormal(3, 0.3)
        shares, n = special.softmax(np.c_[0 * x, a + np.outer(x, b)], 1), rng.integers(1, 9, rows)
        truth = {"Intercept[b]": a[0], "x[c]": b[1]} | ({} if has_trials else {"phi": phi})
        y = rng.multinomial(n, shares) if has_trials else [rng.dirichlet(phi * p) for p in shares]
        return truth, dict(zip("abc", np.transpose(y), strict=True)) | {"x": x, "n": n}

    rest = " | trials(n) ~ x" if has_trials else " ~ x"
    priors = dict.fromkeys(["Intercept", "x"], "Normal(0, 0.5)")
    priors |= {} if has_trials else {"phi": "LogNormal(3, 0.3)"}
    return Form(
        {"formula": f"cbind(a, b, c){rest}", "family": family, "priors": priors},
        simulate,
        f"d$y <- with(d, cbind(a, b, c)); f <- bf(y{rest}, family = {family}())",
    )


def two_lines(rng, rows):
    x, levels, slopes = rng.normal(size=rows), rng.normal([-3, 3], 0.7), rng.normal(0, 0.5, 2)
    sds, share = rng.lognormal(0, 0.2, 2), rng.beta(5, 5)
    which = (rng.random(rows) > share) * 1
    truth = {"mu1_Intercept": levels[0], "mu2_x": slopes[1], "sigma1": sds[0], "theta1": share}
    return truth, {"y": rng.normal(levels[which] + slopes[which] * x, sds[which]), "x": x}


def two_rates(rng, rows):
    x, levels, (a, b) = rng.normal(size=rows), rng.normal([0, 2.5], 0.3), rng.normal(0, 0.5, 2)
    which = (rng.random(rows) > special.expit(a + b * x)) * 1
    truth = {"mu1_Intercept": levels[0], "mu2_Intercept": levels[1], "theta1_x": b}
    return truth, {"y": rng.poisson(np.exp(levels[which])), "x": x}


FORMS = {
    "sratio": ordinal("sratio", "logit"),
    "cratio": ordinal("cratio", "cloglog"),
    "acat": ordinal("acat", "probit"),
    "cumulative_cloglog": ordinal("cumulative", "cloglog"),
    "mvbind": correlated("gaussian"),
    "mvbind_student": correlated("student"),
    "multinomial": composition("multinomial"),
    "dirichlet": composition("dirichlet"),
    "mixture": Form(
        {
            "formula": "y ~ x",
            "family": "mixture(gaussian, gaussian)",
            "priors": {
                "mu1_Intercept": "Normal(-3, 0.7)",
                "mu2_Intercept": "Normal(3, 0.7)",
                "theta": "Dirichlet([5, 5])",
                **dict.fromkeys(["mu1_x", "mu2_x"], "Normal(0, 0.5)"),
                **dict.fromkeys(["sigma1", "sigma2"], "LogNormal(0, 0.2)"),
            },
        },
        two_lines,
        "f <- bf(y ~ x, family = mixture(gaussian, gaussian))",
    ),
    "mixture_shares": Form(
        {
            "formula": ["y ~ 1", "theta1 ~ x"],
            "family": "mixture(poisson, nmix=2)",
            "priors": {
                "mu1_Intercept": "Normal(0, 0.3)",
                "mu2_Intercept": "Normal(2.5, 0.3)",
                **dict.fromkeys(["theta1_Intercept", "theta1_x"], "Normal(0, 0.5)"),
            },
        },
        two_rates,
        "f <- bf(y ~ 1, theta1 ~ x, family = mixture(poisson, nmix = 2))",
    ),
}
