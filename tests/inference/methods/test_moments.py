"""The moment estimates of `empirical_bayes`, against the textbook's formulas."""

import numpy as np
import pytest

from tests.support.fitting import fit_of

RNG = np.random.default_rng(3)
GROUPS = np.arange(20)
EFFECTS = RNG.normal(2, 1, 20)


def moments(model, **data):
    return fit_of(model, data, method="empirical_bayes").verdict.details.moments


def test_dersimonian_and_laird():
    s = RNG.uniform(0.3, 1, 20)
    y, w = RNG.normal(EFFECTS, s), s**-2
    q = w @ (y - np.average(y, weights=w)) ** 2
    variance = (q - 19) / (w.sum() - w @ w / w.sum())
    wanted = [np.average(y, weights=1 / (s**2 + variance)), np.sqrt(variance)]
    priors = ["mu ~ Normal(0, 10)", "tau ~ HalfNormal(5)"]
    for model in (
        ["y ~ Normal(e[g], s)", "e[g] ~ Normal(mu, tau)"],
        ["y ~ Normal(mu + tau * e[g], s)", "e[g] ~ Normal(0, 1)"],
    ):
        found = moments(model + priors, y=y, s=s, g=GROUPS)
        assert [found["mu"], found["tau"]] == pytest.approx(wanted)


def test_the_analysis_of_variance():
    y = RNG.normal(EFFECTS, 1, (5, 20))
    data = {"y": y.ravel(), "g": np.tile(GROUPS, 5), "x": RNG.normal(size=100)}
    variance = y.mean(axis=0).var(ddof=1) - y.var(axis=0, ddof=1).mean() / 5
    found = moments({"formula": "y ~ (1|g)"}, **data)
    assert found == pytest.approx({"Intercept": y.mean(), "1|g_sigma": np.sqrt(variance)})
    assert moments({"formula": "y ~ x + (1|g)"}, **data) is None


def test_beta_binomial_rates():
    k = RNG.binomial(50, RNG.beta(3, 7, 20))
    mean = k.mean() / 50
    share = (k.var(ddof=1) / (50 * mean * (1 - mean)) - 1) / 49
    model = ["k ~ Binomial(50, p[g])", "p[g] ~ Beta(m * size, (1 - m) * size)"]
    found = moments([*model, "m ~ Beta(1, 1)", "size ~ HalfNormal(50)"], k=k, g=GROUPS)
    assert found == pytest.approx({"m": mean, "size": 1 / share - 1})


def test_gamma_poisson_rates():
    k = RNG.poisson(4 * RNG.gamma(3, 1, 20))
    mean, variance = k.mean() / 4, (k.var(ddof=1) - k.mean()) / 16
    model = [
        "k ~ Poisson(t * r[g])",
        "r[g] ~ Gamma(a, b)",
        "a ~ HalfNormal(9)",
        "b ~ HalfNormal(9)",
    ]
    found = moments(model, k=k, t=np.full(20, 4), g=GROUPS)
    assert found == pytest.approx({"a": mean**2 / variance, "b": mean / variance})
