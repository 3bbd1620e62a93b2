"""Simulation-based calibration of each route (Talts, Betancourt, Simpson, Vehtari and Gelman 2018).

If parameters come from the prior and data from the likelihood, the true value's place among the
posterior draws is uniform. The simulations here use NumPy alone, and nothing of the service.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit

from tests.support.fitting import draws_of, fit_of, routes_of


@dataclass(frozen=True)
class Scenario:
    model: str | dict
    """Statements, separated by semicolons; or the `model` field of a request."""
    simulate: Callable
    """From a generator: the true values by name, and the data."""
    route: str | None
    """The one that the fits should take, if it matters."""
    forced: bool = False
    """Whether it is the only one that they may take; otherwise `auto` must choose it."""
    fields: dict | None = None

    @classmethod
    def of(cls, form):
        simulate = partial(form.simulate, rows=form.rows)
        return cls(form.model, simulate, None, fields=form.fields(form.rows))


def conjugate(rng):
    rate, exposure = rng.gamma(2, 1, 2), rng.uniform(0.5, 2, 6)
    group = np.arange(6) % 2
    data = {"y": rng.poisson(rate[group] * exposure), "g": group, "t": exposure}
    return {"rate[0]": rate[0], "rate[1]": rate[1]}, data


def crossed(rng):
    g, h = np.arange(12) % 4, np.arange(12) % 3
    a, s, (tg, th) = 2 * rng.standard_t(4), rng.exponential(), np.abs(rng.normal(size=2))
    u, v = tg * rng.normal(size=4), rng.normal(size=3)
    truth = {"a": a, "s": s, "tg": tg, "th": th, "u[0]": u[0], "v[1]": v[1]}
    return truth, {"y": rng.normal(a + u[g] + th * v[h], s), "g": g, "h": h}


def widely_crossed(rng):
    g, h = np.arange(6000) % 320, rng.permutation(6000) % 320
    a, s, (tg, th) = rng.normal(0, 2), rng.lognormal(0, 0.2), rng.lognormal(0, 0.5, 2)
    u, v = tg * rng.normal(size=320), rng.normal(size=320)
    truth = {"a": a, "s": s, "tg": tg, "th": th, "u[0]": u[0], "v[1]": v[1]}
    return truth, {"y": rng.normal(a + u[g] + th * v[h], s), "g": g, "h": h}


def lifetimes(rng):
    shape, scale = rng.lognormal(0.5, 0.5), rng.gamma(2, 1)
    return {"shape": shape, "scale": scale}, {"y": scale * rng.weibull(shape, 2)}


def logistic_groups(rng):
    g, x = np.arange(60) % 6, np.linspace(-1, 1, 60)
    (a, b), t = rng.normal(size=2), abs(rng.normal())
    u = t * rng.normal(size=6)
    data = {"y": rng.binomial(1, expit(a + b * x + u[g])), "g": g, "x": x}
    return {"a": a, "b": b, "t": t, "u[0]": u[0]}, data


def choices(rng):
    g, x = np.arange(60) % 6, np.linspace(-1, 1, 60)
    (a, b), t = rng.normal(size=2), abs(rng.normal())
    u = t * rng.normal(size=6)
    y = np.argmax(np.c_[0 * x, a + u[g], b * x] + rng.gumbel(size=(60, 3)), axis=1)
    return {"a": a, "b": b, "t": t, "u[0]": u[0]}, {"y": y, "g": g, "x": x}


def sparse_counts(rng, groups=150):
    t, a = rng.lognormal(0.3, 0.1), rng.normal(0, 0.2)
    u = t * rng.normal(size=groups)
    truth = {"a": a, "t": t} | {f"u[{g}]": u[g] for g in range(groups)}
    return truth, {"y": rng.poisson(np.exp(a + u)), "g": np.arange(groups)}


def change_point(rng):
    k, (early, late) = rng.integers(1, 8), rng.exponential(3, 2)
    y = rng.poisson(np.where(np.arange(8) < k, early, late))
    return {"k": k, "early": early, "late": late}, {"y": y, "t": np.arange(8)}


def schools(rng):
    mu, tau = rng.normal(), abs(rng.normal())
    theta = rng.normal(mu, tau, 4)
    return {"mu": mu, "tau": tau, "theta[0]": theta[0]}, {"y": rng.normal(theta), "g": np.arange(4)}


def funnel(rng):
    mu, tau = rng.normal(), rng.lognormal(0, 1.5)
    theta = rng.normal(mu, tau, 8)
    return {"mu": mu, "tau": tau, "theta[0]": theta[0]}, {"y": rng.normal(theta), "g": np.arange(8)}


def correlated_slopes(rng):
    g, x = np.arange(32) % 8, np.linspace(-1, 1, 32)
    a, t, r = rng.normal(1, 0.5), np.abs(rng.normal(0, 0.7, 2)), 2 * rng.beta(2, 2) - 1
    u = t * rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 8)
    truth = {"a": a, "t[0]": t[0], "t[1]": t[1], "R[0,1]": r, "u[0,1]": u[0, 1]}
    return truth, {"y": rng.poisson(np.exp(a + u[g, 0] + u[g, 1] * x)), "g": g, "x": x}


def labels(rng):
    w, a, (gap, s) = rng.beta(3, 3), rng.normal(0, 0.5), rng.lognormal([1, 0], 0.3)
    z = rng.binomial(1, w, 12)
    truth = {"w": w, "a": a, "gap": gap, "s": s, "z[0]": z[0]}
    return truth, {"y": rng.normal(a + gap * z, s), "row": np.arange(12)}


SPARSE_COUNTS = (
    "y ~ Poisson(exp(a + u[g])); a ~ Normal(0, 0.2); u[g] ~ Normal(0, t); t ~ LogNormal(0.3, 0.1)"
)
SCENARIOS = {
    "conjugate": Scenario(
        "y ~ Poisson(rate[g] * t); rate[g] ~ Gamma(2, 1)", conjugate, "closed_form"
    ),
    "integrated": Scenario(
        "y ~ Normal(a + u[g] + th * v[h], s); a ~ StudentT(4, 0, 2); s ~ Exponential(1);"
        "u[g] ~ Normal(0, tg); v[h] ~ Normal(0, 1); tg ~ HalfNormal(1); th ~ HalfNormal(1)",
        crossed,
        "collapsed",
    ),
    "crossed": Scenario(
        "y ~ Normal(a + u[g] + th * v[h], s); a ~ Normal(0, 2); s ~ LogNormal(0, 0.2);"
        "u[g] ~ Normal(0, tg); v[h] ~ Normal(0, 1); tg ~ LogNormal(0, 0.5); th ~ LogNormal(0, 0.5)",
        widely_crossed,
        "crossed",
    ),
    "independence": Scenario(
        "y ~ Weibull(shape, scale); shape ~ LogNormal(0.5, 0.5); scale ~ Gamma(2, 1)",
        lifetimes,
        "independence",
    ),
    "approximation": Scenario(
        "y ~ Bernoulli(logit_p=a + b * x + u[g]); a ~ Normal(0, 1); b ~ Normal(0, 1);"
        "u[g] ~ Normal(0, t); t ~ HalfNormal(1)",
        logistic_groups,
        "laplace",
        forced=True,
    ),
    "skewed groups": Scenario(SPARSE_COUNTS, sparse_counts, "laplace", forced=True),
    "split": Scenario(SPARSE_COUNTS, partial(sparse_counts, groups=40), "split", forced=True),
    "several predictors": Scenario(
        "y ~ Categorical(logit_p=[0, a + u[g], b * x]); a ~ Normal(0, 1); b ~ Normal(0, 1);"
        "u[g] ~ Normal(0, t); t ~ HalfNormal(1)",
        choices,
        "laplace",
        forced=True,
    ),
    "many sparse counts": Scenario(SPARSE_COUNTS, sparse_counts, "hamiltonian", forced=True),
    "sparse counts": Scenario(SPARSE_COUNTS, partial(sparse_counts, groups=12), "hamiltonian"),
    "funnel": Scenario(
        "y ~ Normal(theta[g], 1); theta[g] ~ Normal(mu, tau); mu ~ Normal(0, 1);"
        "tau ~ LogNormal(0, 1.5)",
        funnel,
        "hamiltonian",
        forced=True,
    ),
    "correlated slopes": Scenario(
        "y ~ Poisson(exp(a + u[g, 0] + u[g, 1] * x)); a ~ Normal(1, 0.5); R ~ LKJCorr(2, 2);"
        "u[g] ~ MvNormal([0, 0], chol=diag(t) @ cholesky(R)); t ~ HalfNormal(0.7, shape=2)",
        correlated_slopes,
        "hamiltonian",
    ),
    "summed labels": Scenario(
        "y ~ Normal(a + gap * z[row], s); z[row] ~ Bernoulli(w); w ~ Beta(3, 3);"
        "a ~ Normal(0, 0.5); gap ~ LogNormal(1, 0.3); s ~ LogNormal(0, 0.3)",
        labels,
        "hamiltonian",
        forced=True,
    ),
    "enumeration": Scenario(
        "y ~ Poisson(where(t < k, early, late)); k ~ DiscreteUniform(1, 7);"
        "early ~ Exponential(scale=3); late ~ Exponential(scale=3)",
        change_point,
        "enumeration",
    ),
    "nuts": Scenario(
        "y ~ Normal(theta[g], 1); theta[g] ~ Normal(mu, tau); mu ~ Normal(0, 1);"
        "tau ~ HalfNormal(1)",
        schools,
        "nuts",
        forced=True,
    ),
}


BIAS = 0.3


@dataclass(frozen=True)
class Calibration:
    p: float
    """The least over all tests of the parameters, times their number."""
    p_if_biased: float
    """The same, had the draws of the first parameter been `BIAS` of their sd too high."""
    on_route: float
    converged: float


def calibrate(scenario, fits, seed=0):
    rng = np.random.default_rng(seed)
    places, on_route, converged = defaultdict(list), 0, 0
    biased = []
    for _ in range(fits):
        truth, data = scenario.simulate(rng)
        route = scenario.route if scenario.forced else None
        model = scenario.model.split(";") if isinstance(scenario.model, str) else scenario.model
        fit = fit_of(
            model, data, fields=scenario.fields, route=route, seed=int(rng.integers(2**31))
        )
        on_route += scenario.route in (None, routes_of(fit)[-1])
        converged += fit.converged
        own = defaultdict(list)
        for name, value in truth.items():
            draws = draws_of(fit, name)
            place = np.mean(draws < value) + rng.random() * np.mean(draws == value)
            own[name.split("[")[0] if len(truth) > 10 else name].append(place)
        first, value = next(iter(truth.items()))
        draws = draws_of(fit, first)
        biased.append([np.mean(draws + BIAS * draws.std() < value)])
        for name, found in own.items():
            places[name].append(found)
    ps = [p for each in places.values() for p in _p_values(np.array(each))]
    p, p_if_biased = (min(1, min(each) * len(ps)) for each in (ps, _p_values(np.array(biased))))
    return Calibration(p, p_if_biased, on_route / fits, converged / fits)


def _p_values(places):
    """For (fits, entries). One fit's places are correlated, so only their moments are compared."""
    # The mean of normal scores is the most powerful test of a shift.
    scores = stats.norm.ppf(places[:, 0].clip(1e-4, 1 - 1e-4))
    shift = 2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(len(scores)))
    ps = [stats.kstest(places[:, 0], "uniform").pvalue, shift]
    if places.shape[1] > 1:
        moments = {1 / 2: places, 1 / 12: np.square(places - 1 / 2)}
        ps += [stats.ttest_1samp(each.mean(axis=1), mean).pvalue for mean, each in moments.items()]
    return ps
