"""Models that are hard to sample, each as a user would write it, on data whose truth is known.

None is reparameterised to help the sampler: group effects are centred, and predictors are left
where they lie.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gamma

from tests.support.fitting import plain


@dataclass(frozen=True)
class Simulation:
    model: dict
    """The `model` field of a request."""
    data: dict
    """Plain lists."""
    truth: dict
    """What made the data, by the names of the summary. Single group effects are left out."""


MODELS = {}


def _listed(simulate):
    """Adds to `MODELS` a function from a generator to a model, its data and their truth."""

    def simulation():
        model, data, truth = simulate(np.random.default_rng(list(simulate.__name__.encode())))
        source = model if isinstance(model, dict) else {"statements": model}
        return Simulation(source, plain(data), truth)

    MODELS[simulate.__name__] = simulation
    return simulate


def _entries(name, values):
    return {f"{name}[{place}]": float(value) for place, value in enumerate(values)}


def _grouped(rng, groups, size):
    """Each row's group, and a predictor."""
    return np.repeat(np.arange(groups), size), rng.normal(size=groups * size)


def _counts(rng, mean, alpha):
    return rng.negative_binomial(alpha, alpha / (alpha + mean))


def _sparse_regression(rng, rows, width, nonzero):
    design = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    b = np.r_[nonzero, np.zeros(width - len(nonzero))]
    data = {"X": design, "y": rng.normal(1 + design @ b)}
    return data, {"a": 1, "sigma": 1, **_entries("b", b)}


_REGRESSION = ["y ~ Normal(a + X @ b, sigma)", "a ~ Normal(0, 5)", "sigma ~ HalfNormal(2)"]


@_listed
def lasso(rng):
    prior = ["b ~ Laplace(0, tau, shape=50)", "tau ~ HalfCauchy(1)"]
    return _REGRESSION + prior, *_sparse_regression(rng, 200, 50, [2, -1.5, 1, 0.5, -0.5])


@_listed
def horseshoe_100(rng):
    prior = [
        "b ~ Normal(0, tau * local, shape=100)",
        "local ~ HalfCauchy(1, shape=100)",
        "tau ~ HalfCauchy(1)",
    ]
    return _REGRESSION + prior, *_sparse_regression(rng, 200, 100, [2, -1.5, 1, 0.5, -0.5])


@_listed
def spike_and_slab(rng):
    prior = [
        "b ~ Normal(0, where(included, 2, 0.05), shape=6)",
        "included ~ Bernoulli(0.5, shape=6)",
    ]
    return _REGRESSION + prior, *_sparse_regression(rng, 100, 6, [1.5, -0.8, 0.3])


@_listed
def student_effects(rng):
    g, x = _grouped(rng, 60, 8)
    y = rng.normal(1 + 0.5 * x + 0.5 * rng.standard_t(4, 60)[g])
    statements = [
        "y ~ Normal(a + b * x + u[g], sigma)",
        "u[g] ~ StudentT(nu, 0, tau)",
        "a ~ Normal(0, 5)",
        "b ~ Normal(0, 2)",
        "nu ~ Gamma(2, 0.1)",
        "tau ~ HalfNormal(1)",
        "sigma ~ HalfNormal(2)",
    ]
    truth = {"a": 1, "b": 0.5, "nu": 4, "tau": 0.5, "sigma": 1}
    return statements, {"y": y, "x": x, "g": g}, truth


@_listed
def gamma_effects(rng):
    g, x = _grouped(rng, 100, 5)
    y = rng.poisson(rng.gamma(3, 1 / 3, 100)[g] * np.exp(0.5 + 0.3 * x))
    statements = [
        "y ~ Poisson(u[g] * exp(a + b * x))",
        "u[g] ~ Gamma(k, k)",
        "a ~ Normal(0, 5)",
        "b ~ Normal(0, 2)",
        "k ~ LogNormal(1, 1.5)",
    ]
    return statements, {"y": y, "x": x, "g": g}, {"a": 0.5, "b": 0.3, "k": 3}


@_listed
def distant_age(rng):
    """Levels and slopes are independent at 50, so at an age of 0 they are nearly collinear."""
    person = np.repeat(np.arange(80), 6)
    age = rng.uniform(42, 48, 80)[person] + np.tile(2 * np.arange(6), 80)
    level, slope = rng.normal(125, 6, 80), rng.normal(0.8, 0.5, 80)
    y = rng.normal(level[person] + slope[person] * (age - 50), 3)
    at_zero = float(np.hypot(6, 50 * 0.5))
    truth = {"Intercept": 85, "age": 0.8, "sigma": 3, "1|id_sigma": at_zero, "age|id_sigma": 0.5}
    truth["id_corr[1,age]"] = -50 * 0.5 / at_zero
    return {"formula": "y ~ age + (age|id)"}, {"y": y, "age": age, "id": person}, truth


@_listed
def null_slope(rng):
    """The items do not differ in their slopes."""
    subject, item = np.divmod(np.arange(40 * 24), 24)
    x = (subject + item) % 2 - 0.5
    level = rng.normal(2, 0.8, 40)[subject] + rng.normal(0, 0.5, 24)[item]
    y = rng.normal(level + rng.normal(0.4, 0.3, 40)[subject] * x)
    truth = {"Intercept": 2, "x": 0.4, "sigma": 1, "1|subject_sigma": 0.8, "1|item_sigma": 0.5}
    truth |= {"x|subject_sigma": 0.3, "x|item_sigma": 0, "subject_corr[1,x]": 0}
    data = {"y": y, "x": x, "subject": subject, "item": item}
    return {"formula": "y ~ x + (x|subject) + (x|item)"}, data, truth


@_listed
def mixed_cumulative(rng):
    g, x = _grouped(rng, 80, 12)
    thresholds = [-2, -0.7, 0.5, 1.8]
    y = np.digitize(rng.logistic(0.7 * x + rng.normal(0, 0.8, 80)[g]), thresholds)
    truth = {"x": 0.7, "1|g_sigma": 0.8, **_entries("threshold", thresholds)}
    return {"formula": "y ~ x + (1|g)", "family": "cumulative"}, {"y": y, "x": x, "g": g}, truth


@_listed
def mixed_zero_inflated(rng):
    g, x = _grouped(rng, 60, 15)
    z = rng.normal(size=len(g))
    counted = rng.random(len(g)) < expit(1 + 0.8 * z + rng.normal(0, 0.5, 60)[g])
    y = counted * _counts(rng, np.exp(1.2 + 0.4 * x + rng.normal(0, 0.5, 60)[g]), 2)
    model = {
        "formula": ["y ~ x + (1|g)", "psi ~ z + (1|g)"],
        "family": "zero_inflated_negative_binomial",
    }
    truth = {"Intercept": 1.2, "x": 0.4, "1|g_sigma": 0.5, "alpha": 2}
    truth |= {"psi_Intercept": 1, "psi_z": 0.8, "psi_1|g_sigma": 0.5}
    return model, {"y": y, "x": x, "z": z, "g": g}, truth


@_listed
def mixed_weibull(rng):
    g, x = _grouped(rng, 50, 20)
    mean = np.exp(rng.normal(2, 0.4, 50)[g] + rng.normal(-0.3, 0.2, 50)[g] * x)
    time = mean / gamma(1 + 1 / 1.5) * rng.weibull(1.5, len(g))
    data = {"y": np.minimum(time, 15), "censored": (time > 15).astype(int), "x": x, "g": g}
    truth = {"Intercept": 2, "x": -0.3, "alpha": 1.5}
    truth |= {"1|g_sigma": 0.4, "x|g_sigma": 0.2, "g_corr[1,x]": 0}
    return {"formula": "y | cens(censored) ~ x + (x|g)", "family": "weibull"}, data, truth


@_listed
def one_row_groups(rng):
    """The data say almost nothing of the groups' sd, and the coefficients grow with it."""
    g, x = _grouped(rng, 400, 1)
    y = rng.binomial(1, expit(rng.normal(-0.5 + x)))
    truth = {"Intercept": -0.5, "x": 1, "1|g_sigma": 1}
    return {"formula": "y ~ x + (1|g)", "family": "bernoulli"}, {"y": y, "x": x, "g": g}, truth


@_listed
def many_counts(rng):
    g, x = _grouped(rng, 2000, 5)
    y = _counts(rng, np.exp(1 + 0.3 * x + rng.normal(0, 0.6, 2000)[g]), 3)
    model = {"formula": "y ~ x + (1|g)", "family": "negative_binomial"}
    return model, {"y": y, "x": x, "g": g}, {"Intercept": 1, "x": 0.3, "1|g_sigma": 0.6, "alpha": 3}


@_listed
def many_sigmas(rng):
    g, x = _grouped(rng, 2000, 5)
    y = rng.normal(1 + 0.5 * x + rng.normal(0, 0.8, 2000)[g], rng.lognormal(0, 0.4, 2000)[g])
    truth = {"Intercept": 1, "x": 0.5, "1|g_sigma": 0.8}
    truth |= {"sigma_Intercept": 0, "sigma_1|g_sigma": 0.4}
    return {"formula": ["y ~ x + (1|g)", "sigma ~ 1 + (1|g)"]}, {"y": y, "x": x, "g": g}, truth


@_listed
def oral_dose(rng):
    """One compartment. Swapping the two rates gives the same curve, but the priors rule it out."""
    hours = [0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]
    person, t = np.repeat(np.arange(24), len(hours)), np.tile(hours, 24)
    dose = rng.uniform(250, 350, 24)[person]
    ka, ke = 1.5 * rng.lognormal(0, 0.4, 24)[person], 3 * rng.lognormal(0, 0.25, 24)[person] / 32
    curve = dose * ka / (32 * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))
    statements = [
        "conc ~ LogNormal(log(curve), sigma)",
        "curve = dose * ka / (volume * (ka - ke)) * (exp(-ke * t) - exp(-ka * t))",
        "ka = exp(log_ka[id])",
        "ke = exp(log_cl[id]) / volume",
        "log_ka[id] ~ Normal(mu_ka, tau_ka)",
        "log_cl[id] ~ Normal(mu_cl, tau_cl)",
        "mu_ka ~ Normal(0, 1)",
        "mu_cl ~ Normal(1, 1)",
        "volume ~ LogNormal(3.5, 0.5)",
        "tau_ka ~ HalfNormal(0.5)",
        "tau_cl ~ HalfNormal(0.5)",
        "sigma ~ HalfNormal(0.5)",
    ]
    data = {"conc": rng.lognormal(np.log(curve), 0.15), "t": t, "dose": dose, "id": person}
    truth = {"mu_ka": float(np.log(1.5)), "mu_cl": float(np.log(3)), "volume": 32}
    return statements, data, truth | {"tau_ka": 0.4, "tau_cl": 0.25, "sigma": 0.15}


@_listed
def five_clusters(rng):
    w, mu = np.array([0.15, 0.25, 0.2, 0.3, 0.1]), np.array([-8, -4, 0, 3.5, 8])
    sigma = np.array([1, 0.7, 0.8, 0.9, 1.1])
    cluster = rng.choice(5, 1000, p=w)
    statements = [
        "y ~ Mixture(w, Normal(mu, sigma))",
        "w ~ Dirichlet([2, 2, 2, 2, 2])",
        "mu ~ Normal(0, 10, shape=5, ordered=true)",
        "sigma ~ LogNormal(0, 0.5, shape=5)",
    ]
    truth = _entries("w", w) | _entries("mu", mu) | _entries("sigma", sigma)
    return statements, {"y": rng.normal(mu[cluster], sigma[cluster])}, truth


@_listed
def labelled_mixture(rng):
    """Each row's cluster is a parameter, as in BUGS."""
    mu = np.array([-1.5, 2])
    statements = [
        "y ~ Normal(mu[cluster[row]], sigma)",
        "cluster[row] ~ Bernoulli(w)",
        "w ~ Beta(2, 2)",
        "mu ~ Normal(0, 5, shape=2, ordered=true)",
        "sigma ~ HalfNormal(2)",
    ]
    data = {"y": rng.normal(mu[rng.binomial(1, 0.35, 200)]), "row": np.arange(200)}
    return statements, data, {"w": 0.35, "sigma": 1, **_entries("mu", mu)}


@_listed
def change_point(rng):
    """The slope changes, at a place that is a continuous parameter."""
    x = rng.uniform(0, 10, 3000)
    y = rng.normal(1 + 0.5 * x - 0.9 * np.maximum(x - 6.3, 0))
    statements = [
        "y ~ Normal(a + b * x + change * max(x - point, 0), sigma)",
        "point ~ Uniform(0, 10)",
        "a ~ Normal(0, 5)",
        "b ~ Normal(0, 2)",
        "change ~ Normal(0, 2)",
        "sigma ~ HalfNormal(2)",
    ]
    truth = {"point": 6.3, "a": 1, "b": 0.5, "change": -0.9, "sigma": 1}
    return statements, {"y": y, "x": x}, truth


@_listed
def sinusoid(rng):
    """The frequency has some hundred local modes, of which one holds all the mass."""
    t = np.sort(rng.uniform(0, 50, 60))
    angle = 2 * np.pi * 0.73 * t
    y = rng.normal(0.5 + 1.2 * np.sin(angle) - 0.7 * np.cos(angle), 0.5)
    statements = [
        "y ~ Normal(level + a * sin(2 * pi * f * t) + b * cos(2 * pi * f * t), sigma)",
        "f ~ Uniform(0, 2)",
        "level ~ Normal(0, 2)",
        "a ~ Normal(0, 2)",
        "b ~ Normal(0, 2)",
        "sigma ~ HalfNormal(2)",
    ]
    return (
        statements,
        {"y": y, "t": t},
        {"f": 0.73, "level": 0.5, "a": 1.2, "b": -0.7, "sigma": 0.5},
    )


def _few_groups(rng, groups, tau, prior):
    g = np.repeat(np.arange(groups), 10)
    statements = [
        "y ~ Normal(theta[g], sigma)",
        "theta[g] ~ Normal(mu, tau)",
        f"tau ~ {prior}",
        "mu ~ Normal(0, 10)",
        "sigma ~ HalfNormal(2)",
    ]
    data = {"y": rng.normal(rng.normal(2, tau, groups)[g]), "g": g}
    return statements, data, {"mu": 2, "tau": tau, "sigma": 1}


@_listed
def two_groups(rng):
    return _few_groups(rng, 2, 0.5, "LogNormal(0, 5)")


@_listed
def eight_groups(rng):
    return _few_groups(rng, 8, 0.3, "InverseGamma(0.001, 0.001)")


@_listed
def random_walk(rng):
    y = rng.normal(10 + np.cumsum(rng.normal(0, 0.2, 5000)))
    statements = [
        "y ~ Normal(start + cumsum(step)[t], sigma)",
        "step ~ Normal(0, tau, shape=5000)",
        "start ~ Normal(0, 20)",
        "tau ~ HalfNormal(1)",
        "sigma ~ HalfNormal(2)",
    ]
    return statements, {"y": y, "t": np.arange(5000)}, {"start": 10, "tau": 0.2, "sigma": 1}


@_listed
def crossed_million(rng):
    rows = 1_000_000
    person, item = rng.integers(5000, size=rows), rng.integers(500, size=rows)
    x = rng.normal(size=rows).round(3)
    eta = -0.3 + 0.5 * x + rng.normal(0, 0.8, 5000)[person] + rng.normal(0, 0.6, 500)[item]
    data = {"y": rng.binomial(1, expit(eta)), "x": x, "person": person, "item": item}
    truth = {"Intercept": -0.3, "x": 0.5, "1|person_sigma": 0.8, "1|item_sigma": 0.6}
    return {"formula": "y ~ x + (1|person) + (1|item)", "family": "bernoulli"}, data, truth
